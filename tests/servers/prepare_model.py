"""Fetch the small test models into FOLDER.

The snapshots `smol` and `minilm` run in process. `smol.gguf`, `minilm.gguf` and `reranker.gguf` are for llama.cpp.

Usage: python tests/servers/prepare_model.py FOLDER
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 that the weights are stored in)
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
BERT_MODELS = {
    "minilm.gguf": "sentence-transformers/all-MiniLM-L6-v2",
    "reranker.gguf": "cross-encoder/ms-marco-MiniLM-L6-v2",
}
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


def add_llama(writer: gguf.GGUFWriter, snapshot: Path) -> None:
    config = read_json(snapshot / "config.json")
    describe_network(writer, config)
    describe_tokenizer(writer, snapshot)
    add_weights(writer, snapshot, config)


def describe_wordpieces(writer: gguf.GGUFWriter, snapshot: Path) -> None:
    vocabulary = read_json(snapshot / "tokenizer.json")["model"]["vocab"]
    pieces, kinds = [], []
    for token in sorted(vocabulary, key=vocabulary.get):
        is_control = token.startswith("[") and token.endswith("]")
        kinds.append(gguf.TokenType.CONTROL if is_control else gguf.TokenType.NORMAL)
        # BERT marks the pieces that continue a word, and llama.cpp those that start one.
        starts_word = not is_control and not token.startswith("##")
        pieces.append("\N{LOWER ONE EIGHTH BLOCK}" + token if starts_word else token.removeprefix("##"))
    writer.add_tokenizer_model("bert")
    writer.add_token_list(pieces)
    writer.add_token_types(kinds)
    writer.add_token_type_count(2)
    writer.add_bos_token_id(vocabulary["[CLS]"])
    writer.add_eos_token_id(vocabulary["[SEP]"])
    writer.add_sep_token_id(vocabulary["[SEP]"])
    writer.add_unk_token_id(vocabulary["[UNK]"])
    writer.add_pad_token_id(vocabulary["[PAD]"])
    writer.add_mask_token_id(vocabulary["[MASK]"])


def add_bert(writer: gguf.GGUFWriter, snapshot: Path) -> None:
    config = read_json(snapshot / "config.json")
    is_reranker = config["architectures"] == ["BertForSequenceClassification"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.RANK if is_reranker else gguf.PoolingType.MEAN)
    describe_wordpieces(writer, snapshot)
    if is_reranker:
        # One [SEP] between query and document, not two.
        writer.add_add_eos_token(True)
        writer.add_add_sep_token(False)

    names = gguf.TensorNameMap(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    scoring_layers = {"pooler.dense": "cls", "classifier": "cls.output"}
    with safe_open(snapshot / "model.safetensors", framework="numpy") as stored:
        for key in stored.offset_keys():
            layer, _, kind = key.removeprefix("bert.").rpartition(".")
            if kind in ("weight", "bias") and (is_reranker or layer not in scoring_layers):
                name = scoring_layers.get(layer) or names.get_name(layer)
                writer.add_tensor(f"{name}.{kind}", stored.get_tensor(key).astype(np.float32))


def convert(snapshot: Path, path: Path, architecture: str, add: Callable[[gguf.GGUFWriter, Path], None]) -> None:
    if path.exists():
        return
    # Renamed when whole, so that an interrupted run leaves nothing that looks finished.
    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, architecture)
    add(writer, snapshot)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(path)


def fetch(model: str, weights: str = "model.safetensors") -> Path:
    patterns = ["config.json", "generation_config.json", "*token*.json", weights]
    return Path(snapshot_download(model, allow_patterns=patterns, ignore_patterns="*/*.json", token=False))


def link(path: Path, snapshot: Path) -> None:
    if path.resolve() != snapshot.resolve():
        path.unlink(missing_ok=True)
        path.symlink_to(snapshot)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    link(folder / "smol", fetch(CHAT_MODEL))
    convert(folder / "smol", folder / "smol.gguf", "llama", add_llama)
    for file, model in BERT_MODELS.items():
        convert(fetch(model), folder / file, "bert", add_bert)
    link(folder / "minilm", fetch(ONNX_MODEL, "onnx/model.onnx"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
