"""Picture folders, against Pillow."""

import shutil
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.e2e.png_files import png_file
from tests.e2e.refusals import run_refusal
from tests.e2e.small_models import build_copier

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def noise(height=12, width=16, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


def planes(picture):
    return np.asarray(picture.convert("RGB"), np.float32).transpose(2, 0, 1)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pictures").mkdir()
    return tmp_path / "pictures"


def read(octavo, shape, *flags, element="float"):
    return octavo.run(build_copier(octavo, shape, element=element), "pictures", *flags)["y"]


def test_all_kinds_of_picture_in_order_of_name(octavo, folder):
    (folder / "d").mkdir()
    modes = {"a.PNG": "RGB", "b.png": "L", "c.png": "RGBA", "d/a.png": "P", "d/b.png": "LA", "d/c.png": "1"}
    modes |= {"e.JPG": "RGB", "f.jpeg": "L", "g.jpg": "CMYK"}
    for seed, (name, mode) in enumerate(modes.items()):
        picture = noise(seed=seed).convert(mode)
        if mode in ("RGBA", "LA"):
            picture.putalpha(100)
        picture.save(folder / name)
    noise().save(folder / "h.jpg", progressive=True)
    noise().save(folder / "i.jpg", format="png")
    (folder / "labels.txt").write_text("not a picture")
    (folder / "._a.png").write_text("nor this")
    expected = [planes(Image.open(folder / name)) for name in [*modes, "h.jpg", "i.jpg"]]
    np.testing.assert_allclose(read(octavo, "N, 3, 12, 16", "--preprocess", "raw"), expected, atol=1)


def interlaced_png(pixels):
    """Of 16-bit RGB. Pillow writes neither."""
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    rows = [b"\0" + row.astype(">u2").tobytes() for y, x, dy, dx in passes for row in pixels[y::dy, x::dx]]
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, 2, 0, 0, 1)
    return png_file(header, b"".join(rows))


def test_interlacing_and_a_transparent_palette(octavo, folder):
    (folder / "a.png").write_bytes(interlaced_png(np.asarray(noise()).astype(np.uint16) * 257))
    indexed = noise().quantize(16)
    indexed.save(folder / "b.png", transparency=3)
    np.testing.assert_array_equal(
        read(octavo, "N, 3, 12, 16", "--preprocess", "raw"), [planes(noise()), planes(indexed)]
    )


def test_links_are_followed_and_litter_is_not(octavo, tmp_path, folder):
    (tmp_path / "другие фото").mkdir()
    noise(seed=1).save(tmp_path / "другие фото/写真 1.png")
    noise(seed=2).save(tmp_path / "outside.png")
    for name, target in {"a": "../другие фото", "b.png": "../outside.png", "c": "a", "loop": "."}.items():
        (folder / name).symlink_to(target)
    for name in ("__MACOSX", "$RECYCLE.BIN", "@eaDir", ".ipynb_checkpoints"):
        (folder / name).mkdir()
        noise().save(folder / name / "thumbnail.png")
    for name in ("Thumbs.db", "desktop.ini", ".DS_Store", "b.png:Zone.Identifier"):
        (folder / name).write_text("litter")
    expected = [planes(noise(seed=seed)) for seed in (1, 2)]
    np.testing.assert_array_equal(read(octavo, "N, 3, 12, 16", "--preprocess", "raw"), expected)


def test_pictures_in_other_formats_are_not_left_out_silently(octavo, folder):
    engine = build_copier(octavo, "N, 3, 12, 16")
    noise().save(folder / "a.BMP")
    assert "convert the pictures" in run_refusal(octavo, engine, folder, "--preprocess", "raw")
    noise().save(folder / "b.png")
    for command in (
        f"run {engine} --outputs y --inputs",
        "build copy.onnx -o e --calib",
        f"compare copy.onnx {engine} --data",
    ):
        told = octavo(*command.split(), "pictures", "--preprocess", "raw").stderr
        assert "1 of 2 are left out, such as 'pictures/a.BMP'" in told


def test_a_picture_under_another_name_is_read_or_named(octavo, tmp_path, folder):
    engine, flags = build_copier(octavo, "N, 3, 12, 16"), ("--preprocess", "raw")
    noise(seed=2).save(folder / "c.png.bak", format="png")
    assert "those extensions" in run_refusal(octavo, engine, folder, *flags)
    np.testing.assert_array_equal(
        octavo.run(engine, folder / "c.png.bak", *flags)["y"], [planes(noise(seed=2))]
    )

    noise(seed=0).save(folder / "a.png")
    noise(seed=1).save(folder / "b", format="png")
    (folder / "README").write_text("no picture")
    told = octavo("run", engine, "--inputs", "pictures", "--outputs", "y.npz", *flags).stderr
    assert "1 of 3 are left out, such as 'pictures/c.png.bak'" in told
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"], [planes(noise(seed=i)) for i in (0, 1)])

    archive = shutil.make_archive(tmp_path / "packed", "zip", folder)
    assert "unpack it" in run_refusal(octavo, engine, archive, *flags)


def test_sixteen_bits_are_scaled_to_eight(octavo, folder):
    grey = np.asarray(noise().convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(folder / "deep.png")
    np.testing.assert_array_equal(read(octavo, "N, 1, 12, 16", "--preprocess", "raw")[0, 0], grey)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_exif_orientation(octavo, folder, suffix):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        stored = noise() if orientation < 5 else noise(16, 12)
        stored.save(folder / f"{orientation}.{suffix}", exif=exif)
    expected = [planes(ImageOps.exif_transpose(Image.open(path))) for path in sorted(folder.iterdir())]
    np.testing.assert_allclose(read(octavo, "N, 3, 12, 16", "--preprocess", "raw"), expected, atol=1)


def test_scaling_and_cropping(octavo, folder):
    expected = []
    for index, (height, width) in enumerate([(100, 61), (37, 90), (9, 7), (16, 20)]):
        picture = noise(height, width)
        picture.save(folder / f"{index}.png")
        size = [16 * side // min(height, width) for side in (width, height)]
        left, top = (round((side - 16) / 2) for side in size)
        expected.append(
            planes(picture.resize(size, Image.Resampling.BILINEAR).crop((left, top, left + 16, top + 16)))
        )
    # Pillow also rounds between its two passes.
    np.testing.assert_allclose(read(octavo, "N, 3, 16, 16", "--preprocess", "raw"), expected, atol=1)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--preprocess imagenet", lambda rgb: (rgb / 255 - MEAN) / STD),
        ("--preprocess imagenet --bgr", lambda rgb: (rgb[..., ::-1] / 255 - MEAN) / STD),
        ("--preprocess unit", lambda rgb: rgb / 255),
        ("--mean 0.5 --std 0.5", lambda rgb: rgb / 127.5 - 1),
        ("--mean 104,117,123 --bgr", lambda rgb: rgb[..., ::-1] - [104, 117, 123]),
    ],
)
def test_preprocessing_for_a_channels_last_model(octavo, folder, flags, expected):
    noise().save(folder / "a.png")
    pixels = np.asarray(noise(), np.float32)
    np.testing.assert_allclose(read(octavo, "N, 12, 16, 3", *flags.split())[0], expected(pixels), atol=1e-6)


def test_a_model_that_takes_bytes_of_any_size_gets_the_pixels(octavo, folder):
    noise().save(folder / "a.png")
    np.testing.assert_array_equal(
        read(octavo, "N, H, W, 3", element="uint8")[0], np.asarray(noise()), strict=True
    )


def test_preprocessing_is_never_guessed(octavo, folder):
    noise().save(folder / "a.png")
    engine = build_copier(octavo, "N, 3, 12, 16")
    assert "--preprocess imagenet" in run_refusal(octavo, engine, folder)
    assert "2 channels" in run_refusal(octavo, engine, folder, "--mean", "0.5,0.5")
    assert "--std not 0" in run_refusal(octavo, engine, folder, "--std", "0")
    assert "not a batch of pictures" in run_refusal(
        octavo, build_copier(octavo, "N, 5"), folder, "--mean", "0"
    )


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png"])
def test_a_damaged_picture_is_named(octavo, folder, name):
    noise(64, 64).save(folder / name)
    whole = (folder / name).read_bytes()
    engine = build_copier(octavo, "N, 3, 12, 16")
    for size in (0, 20, len(whole) // 2):
        (folder / name).write_bytes(whole[:size])
        assert name in run_refusal(octavo, engine, folder, "--preprocess", "unit")
