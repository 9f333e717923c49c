import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from lungild.maps import packing
from lungild.maps.colours import EMPHYSEMA_COLOUR, rgb
from lungild.maps.viewer import page
from tests.lungild.maps.drawn import CLASSES, drawn_map

HOSTILE = "</script><script>alert(1)</script>_肺 {{ 1 }}"
CAUTIONS = ["The slices have gaps between them, so volumes are estimates.", "The lungs are cut off. " * 10]
# Chromium prints a page once it has loaded. Each empty picture puts that off, until every frame has answered.
FRAMES = """<script>
const answers = {};
onmessage = ({data: [name, seen]}) => document.title = JSON.stringify(Object.assign(answers, {[name]: seen}));
(function wait(count) {
  const image = new Image();
  image.onerror = () => Object.keys(answers).length < 4 && wait(count + 1);
  image.src = "empty.png?" + count;
})(0);
</script>"""


def test_users_text_stays_text():
    classes = [*CLASSES[:2], HOSTILE]
    text = page(drawn_map(name=HOSTILE, cautions=[HOSTILE], classes=classes, quantities=None))
    soup = BeautifulSoup(text, "html.parser")
    assert "<script>alert" not in text
    assert [soup.select_one(part).text for part in ("h1", ".caution", "#legend tr:nth-child(3) th")] == [HOSTILE] * 3
    assert json.loads(re.search(r"const scan = (.*);", text)[1])["classes"] == classes


def test_the_page_needs_no_other_file_and_holds_the_numbers():
    soup = BeautifulSoup(page(drawn_map()), "html.parser")
    assert not soup.select("[src], [href]")
    assert [cell.text for cell in soup.select("#legend tr:nth-child(2) > *")] == ["ground_glass", "20.0%", "400 ml"]
    assert [row.th.text for row in soup.select("#regions tr")] == ["Region", "lung", "right upper"]


def test_no_slice_is_left_out_even_past_400_or_without_lung():
    result = drawn_map(range(420))
    result.lungs[:10] = result.labels[:10] = 0
    assert page(result).count('class="ct"') == 420


def test_the_page_says_how_precise_its_hu_are(monkeypatch):
    def precision():
        return " ".join(BeautifulSoup(page(drawn_map()), "html.parser").select_one("#precision").text.split())

    assert "the scan's own" in precision()
    monkeypatch.setattr(packing, "MOST_EXACT_VOXELS", 0)
    assert re.search(r"with loss, in steps of 8 HU.* within \d+ HU", precision())


@pytest.fixture(scope="module")
def seen(built_once):
    """What viewer_probe.js saw in each of four pages, from one launch of the browser."""
    browser = next(filter(shutil.which, ("chromium", "chromium-browser", "google-chrome")), None)
    if not browser:
        pytest.skip("Chromium is not installed")

    def browse(folder):
        folder.mkdir()
        pages = {
            "laptop": (1366, 650, page(drawn_map(range(0, 150, 5), cautions=CAUTIONS))),
            "phone": (360, 740, page(drawn_map([0, 40, 60, 70, 80], [1], name="long" * 30, cautions=CAUTIONS))),
            "single": (1366, 650, page(drawn_map([0], [0], cautions=CAUTIONS))),
        }
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(packing, "MOST_EXACT_VOXELS", 0)
            pages["lossy"] = (1366, 650, page(drawn_map(cautions=CAUTIONS)))
        probe = Path(__file__).with_name("viewer_probe.js").read_text(encoding="utf-8")
        frames = FRAMES
        for name, (width, height, text) in pages.items():
            (folder / f"{name}.html").write_text(f"{text}<script>{probe}</script>", encoding="utf-8")
            frames += f'<iframe name="{name}" src="{name}.html" width="{width}" height="{height}"></iframe>'
        (folder / "frames.html").write_text(frames)
        (folder / "empty.png").touch()
        flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
        command = [browser, *flags.split(), "--disable-component-update", "--dump-dom"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
        if os.geteuid() == 0:
            command.append("--no-sandbox")
        done = subprocess.run([*command, (folder / "frames.html").as_uri()], capture_output=True, timeout=90)
        (folder / "seen.json").write_text(BeautifulSoup(done.stdout, "html.parser").title.text, encoding="utf-8")

    return json.loads((built_once("viewer", browse) / "seen.json").read_text(encoding="utf-8"))


def test_it_opens_on_the_disease_with_cautions_pictures_and_legend_on_a_laptops_screen(seen):
    assert seen["laptop"]["caption"] == "Slice 27 of 30, z = 15.0 mm · lung window"
    assert seen["laptop"]["onFirstScreen"] and seen["single"]["onFirstScreen"]
    assert not any(saw["scrolled"] or saw["overflows"] for saw in seen.values())


@pytest.mark.parametrize(("name", "healthy_hu"), [("laptop", 847), ("phone", 849), ("single", 850)])
def test_the_pointer_reads_hu_and_pattern(seen, name, healthy_hu):
    assert seen[name]["rightMarkIsLeft"]
    assert seen[name]["readouts"] == [
        "−600 HU · ground_glass",
        "20 HU · consolidation",
        f"−{healthy_hu} HU · healthy",
        "−980 HU · healthy · in the emphysema layer",
        "40 HU · outside the lungs",
    ]


def test_compressed_hu_are_near_and_marked_as_approximate(seen):
    values = [int(re.match(r"≈ (\S+) HU", text)[1].replace("−", "-")) for text in seen["lossy"]["readouts"]]
    assert values == pytest.approx([-600, 20, -847, -980, 40], abs=16)


def test_patterns_equal_their_swatches_and_healthy_lung_is_grey(seen):
    saw = seen["laptop"]
    assert [f"rgb{tuple(colour)}" for colour in saw["colours"][:2]] == saw["swatches"][1:3]
    assert saw["colours"][2:] == [[86] * 3, [63] * 3, [236] * 3]  # -847, -980 and 40 HU between -1350 and 150


def test_the_emphysema_layer_and_the_mediastinal_window_switch_on(seen):
    saw = seen["laptop"]
    assert saw["withEmphysema"] == [*saw["colours"][:3], list(rgb(EMPHYSEMA_COLOUR)), saw["colours"][4]]
    assert saw["mediastinal"] == [[0] * 3, [115] * 3, [0] * 3, [0] * 3, [128] * 3]


def test_the_picture_follows_a_form_that_back_has_restored(seen):
    assert seen["laptop"]["afterBack"] == seen["laptop"]["colours"]


@pytest.mark.parametrize("name", ["laptop", "phone"])
def test_zoom_keeps_its_place_and_dragging_pans(seen, name):
    assert seen[name]["zoomed"] == ["×2.1", "−600 HU · ground_glass"]
    assert seen[name]["panErrorMm"] < 0.5 and seen[name]["pinched"] == "×3.0"


def test_the_coronal_view_follows_a_click_and_has_true_depths(seen):
    assert seen["phone"]["coronalHeightMm"] == 105 and "coronal" not in seen["single"]
    assert [text.split()[0] for text in seen["phone"]["coronal"]] == ["−846", "−848", "−600", "−600", "−850"]


def test_a_swipe_moves_a_few_slices_and_a_notch_one(seen):
    assert 2 <= seen["laptop"]["swipe"] <= 5 and seen["laptop"]["notches"] == 3
    assert seen["laptop"]["last"] == ["Slice 30 of 30, z = 0.0 mm · lung window", "−850 HU · healthy"]
