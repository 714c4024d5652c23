"""Tables, migrations and the checkpoint saver."""
