"""What a model records of its pretrained network, so as to know it again. None of it needs PyTorch."""

from dataclasses import dataclass

import numpy as np

from offbeat.detectors.neural.preprocessing import IMAGENET, Normalisation
from offbeat.storage import stored
from offbeat.validation import require, require_finite

RESPONSE_SIZE = 16
#: The relative change of the response that still counts as the same network. Other processors and library versions
#: move it by about 1e-6, and rounding to 8 bits moves the features themselves by about 1e-2.
TOLERANCE = 1e-4


@stored("provenance")
@dataclass(frozen=True)
class Provenance:
    """All that shapes a network's features, in a form that does not depend on how its files are written.

    The configuration is known by its effect: `response` sums up the features of one fixed picture. So a changed
    activation is noticed, while a key that another Transformers version adds or renames is not.
    """

    normalisation: Normalisation
    digest: str  # SHA-256 of the tensors' values, whatever their names, order and files
    response: list[float]

    def validate(self) -> None:
        require(len(self.response) == RESPONSE_SIZE, 'the length of "response"')
        require_finite(self, "response")

    def responds_like(self, response: list[float]) -> bool:
        """Return whether `response` is the recorded one, but for rounding."""
        change = np.linalg.norm(np.subtract(response, self.response))
        return bool(change <= TOLERANCE * np.linalg.norm(response))


DEFAULT_WEIGHTS = "facebook/dinov2-small"
DEFAULT_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
DEFAULT_CHECKSUM = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
#: For models of format 1, which record only the checksum.
DEFAULT_PROVENANCE = Provenance(
    IMAGENET,
    digest="c323e901ac246eccfbbb9e63feb2c7b88b1ba8c9d6f8f4d9d19e800a94015ccd",
    response=[
        1.43373, 0.47112, -21.52203, 16.99354, 6.57938, -1.21728, 7.21113, -6.44924,
        -6.85489, 4.36143, -5.77070, 9.21386, 3.50873, -7.25374, 14.58670, 0.34371,
    ],
)  # fmt: skip
