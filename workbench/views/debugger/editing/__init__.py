"""Where the user types in the debugger: editors, forms, answers and the chat."""
