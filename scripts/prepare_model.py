"""Fetch the small test model and put it in FOLDER twice: as the snapshot `smol`, and as `smol.gguf` for llama.cpp.

Usage: python scripts/prepare_model.py FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 that the weights are stored in)
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for add, key in (
        (writer.add_vocab_size, "vocab_size"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add(config[key])


def describe_tokenizer(writer: gguf.GGUFWriter, snapshot: Path) -> None:
    tokenizer = read_json(snapshot / "tokenizer.json")
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    controls = {added["id"] for added in tokenizer["added_tokens"] if added["special"]}
    numbers = range(len(tokens))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[number] for number in numbers])
    writer.add_token_types([gguf.TokenType.CONTROL if n in controls else gguf.TokenType.NORMAL for n in numbers])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(snapshot, load_merges=True).add_to_gguf(writer, quiet=True)


def interleave_rotary_halves(weights: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Transformers rotates row i of a head with row i + half; llama.cpp wants each such pair side by side."""
    rows = np.arange(len(weights))
    within = rows % head_size
    return weights[rows - within + within // 2 + within % 2 * (head_size // 2)]


def add_weights(writer: gguf.GGUFWriter, snapshot: Path, config: dict[str, Any]) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(snapshot / "model.safetensors", framework="numpy") as stored:
        for key in stored.offset_keys():
            weights = stored.get_tensor(key).astype(np.float32)
            name = names.get_name(key, try_suffixes=[".weight"])
            if name.endswith(("attn_q.weight", "attn_k.weight")):
                weights = interleave_rotary_halves(weights, config["hidden_size"] // config["num_attention_heads"])
            if weights.ndim == 1:
                writer.add_tensor(name, weights)
            else:
                writer.add_tensor(name, gguf.quantize(weights, QUANTIZATION), raw_dtype=QUANTIZATION)


def convert(snapshot: Path, path: Path) -> None:
    config = read_json(snapshot / "config.json")
    # Renamed when whole, so that an interrupted run leaves nothing that looks finished.
    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    describe_network(writer, config)
    describe_tokenizer(writer, snapshot)
    add_weights(writer, snapshot, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(path)


def main(folder: Path) -> None:
    snapshot = Path(
        snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"], ignore_patterns="*/*", token=False)
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "smol").unlink(missing_ok=True)
    (folder / "smol").symlink_to(snapshot)
    if not (folder / "smol.gguf").exists():
        convert(snapshot, folder / "smol.gguf")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
