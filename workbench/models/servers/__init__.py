"""Model servers: reaching them, what is known of them, and setting one up."""
