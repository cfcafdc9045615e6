"""Weights in the tar format of the first PyTorch releases, such as torchvision's `resnet18-5c106cde.pth`.

`torch.load` reads that format only with `weights_only=False`, which would run any code in the file. So it is given
this module in place of `pickle`, whose unpickler can make tensors and dicts and nothing else.
"""

import pickle
import re
from typing import IO, Any

_ALLOWED = re.compile(
    r"collections OrderedDict|torch(\.cuda)? [A-Z][a-z]+(Storage|Tensor)|torch\.nn\.parameter Parameter"
)


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not _ALLOWED.fullmatch(f"{module} {name}"):
            raise pickle.UnpicklingError(f"it holds a {module}.{name}, and not only weights")
        return super().find_class(module, name)


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()
