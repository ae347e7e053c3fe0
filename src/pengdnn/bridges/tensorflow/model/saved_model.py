"""SavedModel folders: reading the protobuf, and writing an edited copy whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2
from tensorflow.python.saved_model import fingerprinting_utils

from pengdnn.bridges.model_folders import PROTOBUF, TEXT_PROTOBUF, protobuf_in
from pengdnn.bridges.tensorflow.model.paths import plain_path
from pengdnn.bundle.manifest import is_bundle
from pengdnn.errors import PengDNNError
from pengdnn.folders import staged

EXTRA_ASSETS = "assets.extra"
_FINGERPRINT = "fingerprint.pb"
_NOT_SERVED = ("__saved_model_init_op", "__saved_model_train_op")


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    proto: Any

    def copy(self) -> "SavedModel":
        return SavedModel(self.folder, deepcopy(self.proto))

    @property
    def meta_graph(self) -> Any:
        """The MetaGraph that is served. Any others are left alone."""
        return min(self.proto.meta_graphs, key=lambda graph: graph.meta_info_def.tags != ["serve"])

    @property
    def checkpoint(self) -> Path:
        """The prefix of the checkpoint's files."""
        return plain_path(self.folder) / "variables" / "variables"

    @property
    def tags(self) -> list[str]:
        return list(self.meta_graph.meta_info_def.tags)

    @property
    def signatures(self) -> dict[str, Any]:
        """The SignatureDefs by name, with the default one first."""
        every = self.meta_graph.signature_def
        names = sorted(set(every) - set(_NOT_SERVED), key=lambda n: (n != "serving_default", n))
        return {name: every[name] for name in names}

    def uses(self, op: str) -> bool:
        return any(
            listed.name == op for listed in self.meta_graph.meta_info_def.stripped_op_list.op
        )


def read_model(folder: Path) -> SavedModel:
    if folder.suffix in (".keras", ".h5", ".hdf5") and not folder.is_dir():
        raise PengDNNError(
            f"{folder} is a Keras file, and a SavedModel folder is needed. Export one with: "
            f"keras.models.load_model({str(folder)!r}).export({str(folder.with_suffix(''))!r})"
        )
    if not folder.exists():
        raise PengDNNError(f"{folder} does not exist")
    if is_bundle(folder):
        raise PengDNNError(f"{folder} is a bundle, and a SavedModel folder is needed")
    if not (file := protobuf_in(folder)):
        nearby = list(filter(protobuf_in, [folder.parent, *sorted(folder.glob("*"))]))
        hint = f". Did you mean {nearby[-1]}?" if nearby else ""
        raise PengDNNError(f"{folder} is not a SavedModel folder: it has no {PROTOBUF}{hint}")
    model = SavedModel(folder, _parsed(file))
    if not model.signatures:
        raise PengDNNError(
            f"{folder} has no serving signature. Export it with tf.saved_model.save(..., "
            "signatures=...) or with Keras's model.export(...)"
        )
    return model


def tensor_names(info: Any) -> list[str]:
    """A signature's input or output is one tensor, or the parts of a sparse or ragged one."""
    if info.HasField("coo_sparse"):
        return [name for _, name in info.coo_sparse.ListFields()]
    if info.HasField("composite_tensor"):
        return [name for part in info.composite_tensor.components for name in tensor_names(part)]
    return [info.name]


def dense_inputs(signature: Any) -> dict[str, Any]:
    """A sparse input is fed as three: KEY/indices, KEY/values and KEY/dense_shape."""
    inputs = {}
    for key, info in signature.inputs.items():
        if not info.HasField("coo_sparse"):
            inputs[key] = info
            continue
        for field, name in info.coo_sparse.ListFields():
            part = field.name.removesuffix("_tensor_name")
            inputs[f"{key}/{part}"] = meta_graph_pb2.TensorInfo(
                name=name,
                dtype=info.dtype if part == "values" else "DT_INT64",
                tensor_shape={"dim": [{"size": -1}] * (2 if part == "indices" else 1)},
            )
    return inputs


def functions_in(node: Any) -> list[str]:
    """What a NodeDef may call: its op, which may be a function, and those in its attributes."""
    holders = (attr for attr in node.attr.values() if attr.WhichOneof("value") in ("func", "list"))
    named = (f.name for attr in holders for f in (attr.func, *attr.list.func))
    return [node.op, *filter(None, named)]


@contextmanager
def staged_copy(source: Path, destination: Path) -> Iterator[Path]:
    """Yields a hidden copy, which becomes `destination` if all goes well."""
    with staged(destination) as copy:
        _copy_tree(source, copy)
        yield copy


def write_protobuf(model: SavedModel, folder: Path) -> None:
    (folder / PROTOBUF).write_bytes(model.proto.SerializeToString(deterministic=True))
    (folder / TEXT_PROTOBUF).unlink(missing_ok=True)  # A text copy would hold the old graph.
    if (folder / _FINGERPRINT).exists():
        fingerprinting_utils.write_fingerprint(str(plain_path(folder)))


def link_with_protobuf(model: SavedModel, empty_folder: Path) -> None:
    """Makes an edited model loadable without copying its variables."""
    for entry in model.folder.resolve().iterdir():
        if entry.name not in (PROTOBUF, _FINGERPRINT):
            (empty_folder / entry.name).symlink_to(entry)
    write_protobuf(model, empty_folder)


def _parsed(file: Path) -> Any:
    try:
        if file.name == PROTOBUF:
            proto = saved_model_pb2.SavedModel.FromString(file.read_bytes())
        else:
            proto = text_format.Parse(file.read_text("utf-8"), saved_model_pb2.SavedModel())
    except (DecodeError, text_format.ParseError, UnicodeError, RecursionError) as error:
        raise PengDNNError(f"{file} is damaged: {error!s:.200}") from error
    if not proto.meta_graphs:
        raise PengDNNError(f"{file} is damaged: it holds no graph")
    return proto


def _copy_tree(source: Path, copy: Path) -> None:
    """Copies without permissions, which shutil.copytree would keep from a read-only source."""
    copy.mkdir(exist_ok=True)
    for entry in source.iterdir():
        (_copy_tree if entry.is_dir() else shutil.copyfile)(entry, copy / entry.name)
