"""Rewrites a Llama-style checkpoint in bfloat16 as GGUF, with no PyTorch: `to_gguf.py REPOSITORY OUTPUT`.

It runs in an environment of its own, because nothing else needs its packages.
"""

import json
import sys
from pathlib import Path

import gguf
import huggingface_hub
import ml_dtypes
import numpy
import safetensors


def describe_model(writer, config):
    settings = {
        writer.add_block_count: "num_hidden_layers",
        writer.add_context_length: "max_position_embeddings",
        writer.add_embedding_length: "hidden_size",
        writer.add_feed_forward_length: "intermediate_size",
        writer.add_head_count: "num_attention_heads",
        writer.add_head_count_kv: "num_key_value_heads",
        writer.add_layer_norm_rms_eps: "rms_norm_eps",
        writer.add_rope_freq_base: "rope_theta",
    }
    for add, key in settings.items():
        add(config[key])


def describe_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def interleave_halves(matrix, head_size):
    """Transformers rotates row i of a head with row i + half. llama.cpp rotates neighbouring rows."""
    one_head = numpy.arange(head_size).reshape(2, -1).T.ravel()
    return matrix[(numpy.arange(0, len(matrix), head_size)[:, None] + one_head).ravel()]


def add_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        assert stored["dtype"] == "BF16", f"{name} is {stored['dtype']}"
        weights = numpy.frombuffer(stored["data"], ml_dtypes.bfloat16).reshape(stored["shape"]).astype(numpy.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave_halves(weights, config["hidden_size"] // config["num_attention_heads"])
        target = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 1:
            writer.add_tensor(target, weights)
        else:
            eight_bit = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(target, gguf.quantize(weights, eight_bit), raw_dtype=eight_bit)


def main(repository, output):
    folder = Path(huggingface_hub.snapshot_download(repository, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    unfinished = Path(f"{output}.part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    describe_model(writer, config)
    describe_tokenizer(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
