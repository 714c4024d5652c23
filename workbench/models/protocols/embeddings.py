"""Embeddings, in Ollama's protocol and in OpenAI's. They are shown as calls with no reply."""

from workbench.models.protocols.base import Json, Protocol, Reply


class _Embeddings(Protocol):
    prompt_fields = ("input", "prompt")
    vector_fields: tuple[str, ...]

    def messages(self, request: Json) -> list[Json]:
        given = request.get("input") or request["prompt"]
        is_batch = isinstance(given, list) and not isinstance(given[0], int)  # or token numbers
        return [{"role": "user", "content": str(each)} for each in (given if is_batch else [given])]

    def is_reply(self, response: Json, amid_stream: bool) -> bool:
        return any(isinstance(response.get(name), list) for name in self.vector_fields)


class OllamaEmbeddings(_Embeddings):
    name = "ollama embeddings"
    paths = ("/api/embed", "/api/embeddings")
    vector_fields = ("embeddings", "embedding")

    def reply(self, response: Json) -> Reply:
        if not response:
            return Reply()
        return Reply(
            finish="stop",
            input_tokens=response.get("prompt_eval_count"),
            output_tokens=0,
            model_seconds=response.get("total_duration", 0) / 1e9 or None,
        )


class OpenAIEmbeddings(_Embeddings):
    name = "openai embeddings"
    paths = ("/embeddings",)
    vector_fields = ("data",)

    def reply(self, response: Json) -> Reply:
        if not response:
            return Reply()
        read = (response.get("usage") or {}).get("prompt_tokens")
        return Reply(finish="stop", input_tokens=read, output_tokens=0)
