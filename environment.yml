name: langgraph-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  # The CPU build runs anywhere. For a GPU, start Ollama's own app first: the workbench uses it.
  - ollama=*=cpu*
