name: langgraph-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  # The CPU build runs anywhere. If you have installed Ollama yourself, the workbench uses yours.
  - ollama=*=cpu*
