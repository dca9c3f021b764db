"""scikit-image's features, a Gaussian for each class by scikit-learn, and one cycle of bkgco's expansion."""

import sys

import numpy as np
from bkgco import GCO
from skimage.feature import multiscale_basic_features
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

from benchmarks.peers import pictures


def texture(image, marks):
    rows = multiscale_basic_features(image, sigma_min=0.5, sigma_max=4, workers=1).reshape(image.size, -1)
    rows = rows / rows[::61].std(axis=0)
    marked = np.flatnonzero(marks)
    model = QuadraticDiscriminantAnalysis(reg_param=1e-3).fit(rows[marked], marks.flat[marked])
    costs = np.rint(-12.5 * np.log(model.predict_proba(rows) + 0.01)).astype(np.int32, order="C")
    cut = GCO.grid(image.shape, costs.shape[1]).set_data_cost(costs)
    cut.set_smooth_cost(250 * (1 - np.eye(costs.shape[1], dtype=np.int32)))
    cut.set_labeling(costs.argmin(axis=1).astype(np.int32)).expansion(1)
    return model.classes_[cut.get_labeling()].reshape(image.shape)


if __name__ == "__main__":
    image, marks, out = sys.argv[1:]
    pictures.write(out, texture(pictures.read(image), pictures.read(marks)))
