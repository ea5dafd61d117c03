"""Putting an app through situations that its tests never script, to find what it gets wrong.

Theory of operation
-------------------
A *situation* is plain data: a few *variations*, each of a *kind* and at a *place*, such as `cut-call@2`. A *trial* is
one run of the app in one situation. A host (the plugin, `probe`, the command) supplies one function, which runs the app
inside a trial. The rest is the same for all of them:

    search     runs the app plainly to learn its places, then tries each variation alone, then seeded pairs
    director   sits in each double of a trial. It keeps a `Step` for each request, and varies the reply at its place
    kinds/     say what each variation makes of a reply, and why a request could not get it
    oracles/   read the steps and the app's endings, and yield faults and advice
    report     gives each cause once, with the smallest situation that shows it

An app in this process is also watched by `instruments/`: a simulated clock, a watchdog, and a profiler that sees tools
run. `chat` plays the user for `probe`, and `assistant` plays Claude where there is no script.

Whatever is uncertain counts for the app. A reply that we made up may be one that the app's prompt rules out, so after
such a reply only the rules for requests can still find a fault.
"""
