"""The peers' picture files, through Pillow, which starts sooner than imageio."""

import numpy as np
from PIL import Image


def read(path):
    return np.asarray(Image.open(path))


def write(folder, labels):
    np.save(f"{folder}/labels.npy", labels)
    Image.fromarray(labels.astype(np.uint8)).save(f"{folder}/labels.png", compress_level=1)
