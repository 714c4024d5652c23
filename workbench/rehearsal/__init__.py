"""What a repeated run may reuse and may do: tool results, stubs, copies and the hold."""
