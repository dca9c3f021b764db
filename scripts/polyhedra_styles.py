"""Other ways to paint a scene than the package's renderer has, made with Pillow, to try extraction on."""

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

STYLES = {
    "jagged, mid-grey background, any light": {"background": 0.5, "fine": 1, "noise": 0.02},
    "white background, no noise": {"background": 1.0},
    "colour, JPEG": {"background": (0.75, 0.8, 0.9), "colour": True, "noise": 0.01, "jpeg": 75},
    "blurred, sloping background": {"background": 0.15, "slope": 0.25, "blur": 1.5, "noise": 0.02},
    "near light, vignette": {"background": 0.9, "lamp": True, "vignette": 0.3, "noise": 0.01},
    "noise 0.05": {"background": 0.1, "noise": 0.05},
    "shaded, with 1 px black edges": {"background": 1.0, "width": 1, "fine": 1, "noise": 0.01},
    "shaded, with 4 px black edges": {"background": 0.8, "width": 4, "colour": True},
    "dark background, black edges": {"background": 0.0, "width": 2, "noise": 0.02},
    "1 px lines on paper": {"background": 1.0, "width": 1, "fine": 1, "shaded": False},
    "6 px lines on paper": {"background": 0.95, "width": 6, "shaded": False, "noise": 0.03},
    "white lines on black": {"background": 0.0, "width": 2, "ink": 1.0, "shaded": False},
    "200 x 200": {"background": 0.0, "size": 200, "noise": 0.01},
    "1600 x 1600": {"background": 0.0, "size": 1600, "fine": 1, "noise": 0.02},
}


def _mask(side, draw):
    image = Image.new("1", (side, side))
    draw(ImageDraw.Draw(image))
    return np.asarray(image)


def _faces(scene, pixels, rng, colour, lamp):
    side = len(pixels)
    places = (np.arange(side) + 0.5) * scene.size / side
    light = np.array([*rng.uniform(-0.6, 0.6, 2), 0.8])
    nearest = np.full((side, side), -np.inf)
    for body in scene.solids:
        albedo = rng.permutation([1, rng.uniform(0.3, 1), 0.3]) if colour else np.ones(3)
        for face, normal in zip(body.faces, body.normals, strict=True):
            if normal[2] > 1e-6:
                corners = body.vertices[list(face)]
                flat = np.floor(corners[:, :2] * side / scene.size).ravel().tolist()
                rows, columns = np.nonzero(_mask(side, lambda pen, flat=flat: pen.polygon(flat, 1)))
                x, y = places[columns], places[rows]
                z = np.clip(
                    (corners[0] @ normal - normal[0] * x - normal[1] * y) / normal[2], *np.sort(corners[:, 2])[[0, -1]]
                )
                seen = z > nearest[rows, columns]
                rays = (light * 3 + 0.5) * scene.size - np.column_stack([x, y, z])[seen] if lamp else light[None]
                shade = 0.2 + 0.65 * np.maximum(0, rays @ normal / np.linalg.norm(rays, axis=1))
                nearest[rows[seen], columns[seen]] = z[seen]
                pixels[rows[seen], columns[seen]] = shade[:, None] * albedo


def painted(
    scene, seed=0, *, background, size=512, fine=2, shaded=True, colour=False, lamp=False, slope=0.0, vignette=0.0,
    width=0, ink=0.0, blur=0.0, noise=0.0, jpeg=None,
):  # fmt: skip
    rng, side = np.random.default_rng(seed), size * fine
    x, y = np.meshgrid(*[np.linspace(-0.5, 0.5, side, dtype=np.float32)] * 2, sparse=True)
    pixels = np.zeros((side, side, 3), np.float32) + np.float32(background) + slope * (0.6 * x + 0.4 * y)[..., None]
    if shaded:
        _faces(scene, pixels, rng, colour, lamp)
    if width:
        drawing = scene.drawing()
        ends = (drawing.points[drawing.edges] * side / scene.size).reshape(-1, 4).tolist()
        pixels[_mask(side, lambda pen: [pen.line(line, 1, width * fine) for line in ends])] = ink
    pixels *= 1 - 2 * vignette * (x * x + y * y)[..., None]
    pixels = sum(pixels[i::fine, j::fine] for i, j in np.ndindex(fine, fine))[::-1] / fine**2
    pixels = gaussian_filter(pixels, (blur, blur, 0)) if colour else gaussian_filter(pixels[..., 0], blur)
    picture = np.rint(np.clip(pixels + rng.normal(0, noise, pixels.shape), 0, 1) * 255).astype(np.uint8)
    if jpeg is None:
        return picture
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=jpeg)
    return np.asarray(Image.open(file))
