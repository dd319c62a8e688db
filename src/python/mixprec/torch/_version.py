"""Importing this refuses a PyTorch that is too old."""

import torch
from torch.torch_version import TorchVersion

from mixprec._errors import VersionError

_OLDEST = "2.10"

# A nightly build of a release counts as that release.
if TorchVersion(torch.__version__) < f"{_OLDEST}.dev0":
    raise VersionError(
        f"mixprec.torch needs PyTorch {_OLDEST} or later, but this is {torch.__version__}; "
        f"run: pip install --upgrade 'torch>={_OLDEST}'"
    )
