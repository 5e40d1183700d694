"""Defects in photographs: accuracy and speed beside plain DINOv2 patches at 224 pixels, all of them kept."""

import time

import numpy as np
import torch
from common import parser, show
from PIL import Image
from sklearn.metrics import roc_auc_score
from transformers import AutoModel

import offbeat

METHODS = {"patches": ("auto", {}), "fast": ("patches", {"preset": "fast"}), "sparse-coding": ("sparse-coding", {})}


@torch.no_grad()
def baseline(train, test):
    network = AutoModel.from_pretrained("facebook/dinov2-small").eval()

    def features(paths):
        x = np.array([Image.open(path).convert("RGB").resize((224, 224), Image.BILINEAR) for path in paths]) / 255
        x = torch.tensor((x - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(0, 3, 1, 2)
        return torch.nn.functional.normalize(network(x).last_hidden_state[:, 1:], dim=2)

    bank = torch.cat([features(train[i : i + 8]).flatten(0, 1) for i in range(0, len(train), 8)])
    start = time.perf_counter()
    maps = [1 - (one @ bank.T).amax(1) for i in range(0, len(test), 8) for one in features(test[i : i + 8])]
    return torch.stack(maps).topk(3).values.mean(1).numpy(), time.perf_counter() - start


def figures(scores, seconds, defective, tuned):
    return {
        "auroc": roc_auc_score(defective, scores),
        "untouched half": roc_auc_score(defective[~tuned], scores[~tuned]),
        "pictures a second": len(scores) / seconds,
    }


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--methods", nargs="*", default=["baseline", *METHODS])
    arguments = options.parse_args()
    for folder in sorted(path for path in (arguments.data / "defects").iterdir() if path.is_dir()):
        train, bad, good = (sorted((folder / part).iterdir()) for part in ("train", "test/defective", "test/good"))
        defective = np.arange(len(bad + good)) < len(bad)
        tuned, results = np.r_[np.arange(len(bad)), np.arange(len(good))] % 2 == 0, {}
        for method in arguments.methods:
            if method == "baseline":
                results[method] = figures(*baseline(train, bad + good), defective, tuned)
                continue
            start = time.perf_counter()
            model = offbeat.fit(train, METHODS[method][0], settings=METHODS[method][1])
            model.score(train[0])
            fitted, scores, scored = time.perf_counter(), model.score(bad + good), time.perf_counter()
            judged = model.evaluate(folder / "test", "folder", normal="good", masks=folder / "masks")
            results[method] = figures(scores, scored - fitted, defective, tuned) | {
                "pixel auroc": judged.pixel_auroc,
                "caught": judged.recall,
                "false alarms": judged.false_alarm_rate,
                "promised": model.promised_rate,
                "seconds to fit": fitted - start,
            }
        show(folder.name, results)
