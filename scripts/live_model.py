# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf==0.19.0", "huggingface-hub", "ml-dtypes", "safetensors"]
# ///
"""Makes the model of the live tests, for both Ollama and llama-server.

    uv run scripts/live_model.py

Granite 4.0 350M calls tools, writes Chinese and is quick on a CPU. Ollama cannot import its
safetensors, so they are written out here as GGUF. The result is kept, and its folder is printed.
"""

import json
import os
import re
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy the weights' bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

REPOSITORY = "ibm-granite/granite-4.0-350m"
NAME = "granite-4.0-350m"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "langgraph-workbench"
LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "shared_mlp.output_linear": "ffn_down",
}
# Ollama's form of the model's chat template. Its words around the tools come from the download.
TEMPLATE = """\
<|start_of_role|>system<|end_of_role|>{{ if .System }}{{ .System }}{{ if .Tools }}

{{ end }}{{ else if not .Tools }}You are a helpful assistant.{{ end }}
{{- if .Tools }}BEFORE_TOOLS{{ range .Tools }}
{{ json . }}{{ end }}AFTER_TOOLS{{ end }}<|end_of_text|>
{{ range .Messages }}
{{- if eq .Role "user" }}<|start_of_role|>user<|end_of_role|>{{ .Content }}<|end_of_text|>
{{ else if eq .Role "tool" }}<|start_of_role|>user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response><|end_of_text|>
{{ else if eq .Role "assistant" }}<|start_of_role|>assistant<|end_of_role|>{{ .Content }}
{{- if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|end_of_text|>
{{ end }}
{{- end }}<|start_of_role|>assistant<|end_of_role|>"""


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def add_architecture(writer, config):
    writer.add_name(NAME)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def add_tokenizer(writer, source):
    tokenizer = read_json(source / "tokenizer.json")
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = dict.fromkeys(tokens, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        # A control token is left out of replies, where <tool_call> and its like must show.
        is_control = added["special"] or added["content"].startswith("<|")
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if is_control else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list([tokens[number] for number in sorted(tokens)])
    writer.add_token_types([kinds[number] for number in sorted(tokens)])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)


def interleaved(weight, heads):
    """The rotary embedding turns pairs of rows: half a head apart there, and neighbours here."""
    halves = weight.reshape(heads, 2, -1, weight.shape[1])
    return halves.swapaxes(1, 2).reshape(weight.shape)


def tensors(source, config):
    weights = load_file(source / "model.safetensors")
    yield "token_embd", weights["model.embed_tokens.weight"]
    yield "output_norm", weights["model.norm.weight"]
    for number in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{number}."
        layer = {
            name.removeprefix(prefix).removesuffix(".weight"): weight
            for name, weight in weights.items()
            if name.startswith(prefix)
        }
        named = {new: layer[old] for old, new in LAYER_NAMES.items()}
        named["attn_q"] = interleaved(layer["self_attn.q_proj"], config["num_attention_heads"])
        named["attn_k"] = interleaved(layer["self_attn.k_proj"], config["num_key_value_heads"])
        named["ffn_gate"], named["ffn_up"] = np.split(layer["shared_mlp.input_linear"], 2)
        for name, weight in named.items():
            yield f"blk.{number}.{name}", weight


def write_gguf(source, path):
    config = read_json(source / "config.json")
    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "granite")
    add_architecture(writer, config)
    add_tokenizer(writer, source)
    for name, weight in tensors(source, config):
        kind = gguf.GGMLQuantizationType.F32 if weight.ndim == 1 else gguf.GGMLQuantizationType.Q8_0
        data = gguf.quantize(weight.astype(np.float32), kind)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(path)


def modelfile(source):
    original = (source / "chat_template.jinja").read_text(encoding="utf-8")
    template = TEMPLATE
    for mark, variable in (("BEFORE_TOOLS", "prefix"), ("AFTER_TOOLS", "suffix")):
        words = re.search(rf"set tools_system_message_{variable} = '(.*)'\s*-?%", original)[1]
        template = template.replace(mark, words.encode().decode("unicode_escape"))
    # On a busy machine several threads wait for each other, and are many times slower than one.
    parameters = 'PARAMETER num_thread 1\nPARAMETER stop "<|end_of_text|>"'
    return f'FROM ./{NAME}.gguf\n{parameters}\nTEMPLATE """{template}"""\n'


if __name__ == "__main__":
    if not (CACHE / f"{NAME}.gguf").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        download = Path(snapshot_download(REPOSITORY))
        (CACHE / f"{NAME}.Modelfile").write_text(modelfile(download), encoding="utf-8")
        write_gguf(download, CACHE / f"{NAME}.gguf")
    print(CACHE)
