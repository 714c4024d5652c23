"""The road of one model call, from the user's client to the server and back."""
