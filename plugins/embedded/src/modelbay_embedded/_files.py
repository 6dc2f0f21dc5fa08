"""A model's files: in a folder, or on Hugging Face and then in its cache. All of this blocks."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from modelbay import CallError, ConnectionFailedError, ModelNotFoundError, ServerError, UnavailableError

from ._options import EmbeddedOptions

_HUB_NAME = re.compile(r"\w+([.-]\w+)*/\w+([.-]\w+)*", re.ASCII)
_SETTINGS_FILE = re.compile(r"\w[\w.-]*\.(json|jinja)", re.ASCII)
ONNX_WEIGHTS = "onnx/model.onnx"


class Layout(NamedTuple):
    """The files that an engine needs. They are data only: no code, no pickles, and no second copy of the weights.

    Attributes:
        weights: A regular expression for the files with the weights.
        required: Names the files without which a folder is incomplete.
        advice: What to do about missing weights.
    """

    weights: str
    required: Callable[[Path], list[str]]
    advice: str

    def is_weights(self, file: str) -> bool:
        return bool(re.fullmatch(self.weights, file, re.ASCII))

    def missing_file(self, folder: Path) -> str | None:
        files = ("config.json", "tokenizer.json", *self.required(folder))
        return next((file for file in files if not (folder / file).is_file()), None)


def _shards(folder: Path) -> list[str]:
    # Each shard's name says how many there are: model-00001-of-00004.safetensors.
    for shard in folder.glob("model*-of-*.safetensors"):
        if parts := re.fullmatch(r"(.*-)(\d+)(-of-(\d{1,6})\.safetensors)", shard.name):
            return [f"{parts[1]}{number + 1:0{len(parts[2])}}{parts[3]}" for number in range(int(parts[4]))]
    return ["model.safetensors"]


SAFETENSORS = Layout(
    r"model[\w.-]*\.safetensors",
    _shards,
    "a chat model is safetensors in Hugging Face's layout, and an embedding model needs the `pooling` option",
)
ONNX = Layout(
    re.escape(ONNX_WEIGHTS),
    lambda _: ["tokenizer_config.json", ONNX_WEIGHTS],
    "an embedding model is an ONNX build in Hugging Face's layout, such as Xenova/all-MiniLM-L6-v2",
)


class Folder:
    def __init__(self, path: Path, layout: Layout) -> None:
        self._path = path
        self._layout = layout

    def fetch(self) -> Path:
        if missing := self._layout.missing_file(self._path):
            raise ModelNotFoundError(f"{self._path} has no {missing}; {self._layout.advice}")
        return self._path

    def probe(self) -> str:
        return f"its files are in {self.fetch()}"


class HubModel:
    def __init__(self, name: str, options: EmbeddedOptions, layout: Layout) -> None:
        self._layout = layout
        self._name = name
        self._revision = options.revision
        self._secret = options.token

    def fetch(self) -> Path:
        """The model's folder in the cache. Once it is whole, nothing goes over the network again."""
        if cached := self._cached():
            return cached
        from huggingface_hub import hf_hub_download

        files = self._list()
        sys.stderr.write(f"Downloading {self._name} from Hugging Face, this once.\n")
        with self._translated_errors():
            # One by one, since the threads of `snapshot_download` would hold up an exit. The weights come last,
            # so that a folder which has them has everything.
            paths = {
                file: hf_hub_download(self._name, file, revision=self._revision, token=self._token)
                for file in sorted(files, key=self._layout.is_weights)
            }
        return Folder(Path(paths["config.json"]).parent, self._layout).fetch()

    def probe(self) -> str:
        if self._cached():
            return "its files are in the Hugging Face cache"
        self._list()
        return "Hugging Face has it, and the first call will download it"

    @property
    def _token(self) -> str | bool:
        # False, unlike None, keeps the library from looking for a token of its own.
        return self._secret.reveal() if self._secret else False

    def _cached(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        with self._translated_errors():
            config = try_to_load_from_cache(self._name, "config.json", revision=self._revision)
        if not isinstance(config, str) or self._layout.missing_file(Path(config).parent):
            return None
        return Path(config).parent

    def _list(self) -> list[str]:
        from huggingface_hub import HfApi

        with self._translated_errors():
            info = HfApi(token=self._token).model_info(self._name, revision=self._revision, timeout=60)
        files = [file.rfilename for file in info.siblings or ()]
        weights = list(filter(self._layout.is_weights, files))
        if not weights or "config.json" not in files:
            raise ModelNotFoundError(f"{self._name} has no weights that can be used; {self._layout.advice}")
        return [*filter(_SETTINGS_FILE.fullmatch, files), *weights]

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._translate(error) from None

    def _translate(self, error: Exception) -> CallError:
        """Worded here, since the library's messages repeat signed URLs and whatever the server said."""
        from huggingface_hub import errors

        if isinstance(error, errors.HfHubHTTPError):
            status = error.response.status_code
            if status in (401, 403, 404):
                return ModelNotFoundError(
                    f"Hugging Face does not offer {self._name} at revision {self._revision} (HTTP {status}). "
                    "Check the name; a gated or private model needs the `token` option",
                    status=status,
                )
            return ServerError(f"Hugging Face answered HTTP {status} for {self._name}", status=status)
        if isinstance(error, errors.HFValidationError):
            return ModelNotFoundError(f"{self._name} is no valid Hugging Face name")
        if isinstance(error, errors.OfflineModeIsEnabled):
            return ModelNotFoundError(f"{self._name} is not in the Hugging Face cache, and HF_HUB_OFFLINE is set")
        if isinstance(error, OSError) and error.strerror:
            return UnavailableError(f"cannot save {self._name}: {error.strerror}. HF_HOME moves the cache")
        return ConnectionFailedError(f"cannot download {self._name} from Hugging Face ({type(error).__name__})")


def locate(target: str, options: EmbeddedOptions, layout: Layout) -> Folder | HubModel:
    """What `target` names. A folder wins over a Hugging Face model of the same name."""
    path = options.root / os.path.expanduser(target)
    if not path.is_dir():
        if _HUB_NAME.fullmatch(target):
            return HubModel(target, options, layout)
        raise ValueError(f"the target is no Hugging Face name (owner/model), and there is no folder {path}")
    folder = Folder(path, layout)
    try:
        folder.fetch()
    except ModelNotFoundError as error:
        raise ValueError(error.message) from None
    return folder


def own_template(folder: Path) -> str:
    """The text of the model's chat templates, of which it may have several, or none."""
    template = folder / "chat_template.jinja"
    if template.is_file():
        return template.read_text(encoding="utf-8")
    configs = filter(Path.is_file, (folder / "chat_template.json", folder / "tokenizer_config.json"))
    return "".join(str(json.loads(file.read_bytes()).get("chat_template") or "") for file in configs)
