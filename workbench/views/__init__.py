"""The diagram, the debugger, the experiment view and exported pages. They hold no logic."""
