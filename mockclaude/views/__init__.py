"""Conversations shown to a person: in a terminal, as a page, or as a scenario to edit. All of it reads only journals.

conversations, outcomes, changes, wire   what is known of a request, for every view
spending                                 its tokens and cost, or a conversation's
terminal                                 a transcript, and the server's log
scenario                                 a recording as a script
page                                     the inspector as a document, made of
  sections, details, blocks, diff          the HTML for a request, its parts, its content and its changes
  markup                                   the elements that they share
live, snapshot, search                   what the live page asks for
"""
