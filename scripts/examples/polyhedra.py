"""Index pictures of four solids, then name the two in a new scene and label its lines (Horaud and Sossa; Waltz).

With a folder as its argument, this also leaves the pictures there, to try the commands on.
"""

import sys
from pathlib import Path

import imageio.v3 as iio

import relaxmpi as rx
from relaxmpi.apps.polyhedra.render import scene_of, view_of

SOLIDS = ["cube", "prism5", "prism3", "l-block"]
views = {name: [view_of(name, seed, size=256).picture() for seed in range(12)] for name in SOLIDS}
scene = scene_of("l-block", "prism5", seed=4).picture()

if len(sys.argv) > 1:
    for name, pictures in views.items():
        Path(sys.argv[1], "views", name).mkdir(parents=True, exist_ok=True)
        for number, picture in enumerate(pictures):
            iio.imwrite(Path(sys.argv[1], "views", name, f"{number}.png"), picture)
    iio.imwrite(Path(sys.argv[1], "scene.png"), scene)

index = rx.apps.index(views)
print(index)
for found in rx.apps.recognize(scene, index).details["objects"]:
    print(f"{found['name']}: score {found['score']:.2f}, {len(found['correspondences'])} vertices matched")

result = rx.apps.lines(scene, boundary=True)
print(f"{result.details['solutions']} labeling:", *(line["label"] for line in result.details["lines"]))
