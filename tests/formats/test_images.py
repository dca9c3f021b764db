"""Pictures and TIFF volumes, as other programs write them."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import relaxmpi as rx
from relaxmpi.formats.images import open_raster, read_image

RNG = np.random.default_rng(0)
DEEP = RNG.integers(0, 65536, (9, 13, 4), np.uint16)
RGBA = (DEEP >> 8).astype(np.uint8)


@pytest.mark.parametrize("pixels", [RGBA, DEEP], ids=["8-bit", "16-bit"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_keeps_its_depth_and_drops_alpha(tmp_path, pixels, channels):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels[..., :channels])))
    image = read_image(tmp_path / "a.png")
    assert image.dtype == pixels.dtype
    np.testing.assert_array_equal(image, pixels[..., :3] if channels > 2 else pixels[..., 0])


@pytest.mark.parametrize("suffix", [".png", ".gif", ".tif", ".bmp"])
def test_palette_is_applied(tmp_path, suffix):
    picture = Image.fromarray(RGBA[..., :3]).quantize(7)
    picture.save(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"a{suffix}"), np.asarray(picture.convert("RGB")))


def test_planar_tiff_comes_with_its_channels_last(tmp_path):
    planes = np.moveaxis(DEEP[..., :3], 2, 0)
    tifffile.imwrite(tmp_path / "a.TIF", planes, photometric="rgb", planarconfig="separate", byteorder=">")
    np.testing.assert_array_equal(read_image(tmp_path / "a.TIF"), DEEP[..., :3])


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((70, 50), {"tile": (16, 32), "compression": "lzw"}),
        ((70, 50, 5), {"tile": (32, 16), "compression": "zstd", "planarconfig": "contig", "bigtiff": True}),
        ((5, 70, 50), {"rowsperstrip": 9, "compression": "zlib", "planarconfig": "separate", "predictor": True}),
        ((6, 40, 50), {"tile": (4, 16, 16), "compression": "zlib", "volumetric": True}),
        ((6, 3, 40, 50), {"compression": "zlib", "imagej": True}),
        ((6, 40, 50), {"byteorder": ">"}),
    ],
)
def test_any_box_of_a_tiff(tmp_path, shape, layout):
    values = RNG.random(shape, np.float32)
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="minisblack", **layout)
    stored = open_raster(tmp_path / "a.tif").values
    assert type(stored) is not np.ndarray, "the file was read whole"
    for _ in range(20):
        box = tuple(slice(*sorted(RNG.choice(size + 1, 2, replace=False).tolist())) for size in shape)
        np.testing.assert_array_equal(stored[box], values[box])


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.npy", "a.jpg"])
def test_missing_and_cut_files_are_named(tmp_path, name):
    path = tmp_path / name
    with pytest.raises(rx.InputError, match=f"{name}: No such file"):
        read_image(path)
    np.save(path, RGBA) if name == "a.npy" else Image.fromarray(RGBA[..., :3]).save(path)
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(rx.InputError, match=name):
        read_image(path)
