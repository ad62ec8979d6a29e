"""Remake the average photo's embedding, which a new recipe needs. Each folder given weighs the same.

The stored one is from 1,000 ImageNet photos and 1,000 of Tiny-ImageNet's training photos, for sharp and soft ones.
"""

import random
import sys

import numpy as np

from edge_ilcoc import photos, presets, tensors
from edge_ilcoc.backbone import Backbone, quietly
from edge_ilcoc.compact.scoring import AVERAGE_PHOTO
from edge_ilcoc.weights import obtain

if __name__ == "__main__":
    items = [item for folder in sys.argv[1:] for item in random.Random(0).sample(list(photos.find(folder)), 1000)]
    averages = {}
    for preset in (each for each in presets.PRESETS.values() if not each.network):
        seen = Backbone(preset, obtain(preset, quietly)).see(items)
        averages[preset.recipe] = np.mean([each.values["embedding"] for each in seen], axis=0).astype(np.float16)
    AVERAGE_PHOTO.write_bytes(tensors.encode(averages))
