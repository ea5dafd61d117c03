"""Finding secrets, and keeping them out of all that is shown or saved."""
