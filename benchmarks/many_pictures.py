"""Peak memory of `offbeat fit` on thousands of photographs.

To save time, DINOv2-small is cut to its first layer. Its features have the same size.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from streaming import OFFBEAT, measure

MAKE = """
import sys
from pathlib import Path
from PIL import Image
from transformers import AutoModel

source, folder, count = sorted(Path(sys.argv[1]).iterdir()), Path(sys.argv[2]), int(sys.argv[3])
cut = {"num_hidden_layers": 1, "out_features": ["stage1"], "out_indices": [1]}
network = AutoModel.from_pretrained("facebook/dinov2-small")
short = type(network)(type(network.config)(**network.config.to_dict() | cut))
short.load_state_dict(network.state_dict(), strict=False)
short.save_pretrained(folder / "weights")
(folder / "good").mkdir()
for i in range(count):
    Image.open(source[i % len(source)]).rotate(i // len(source) / 10).save(folder / f"good/{i}.jpg")
"""

if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("pictures", help="a folder of photographs, which are turned a little to make more")
    options.add_argument("--count", default="5000")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as name:
        subprocess.run([sys.executable, "-c", MAKE, given.pictures, name, given.count], check=True, capture_output=True)
        settings = ["--set", f"weights={Path(name) / 'weights'}", "-o", Path(name) / "m"]
        measure(f"fit, {given.count} pictures", OFFBEAT, "fit", Path(name) / "good", *settings)
