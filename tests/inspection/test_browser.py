"""The page in Chromium, which opens nothing but the local file."""

import shutil
from pathlib import Path

import pytest

import textfeed
from textfeed.inspection import inspect

pytestmark = pytest.mark.slow

DATA = Path(__file__).resolve().parents[2] / "examples" / "data"
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# The least contrast of any text with what lies behind it, as WCAG defines it.
CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const luminance = colours => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => v / 255)
      .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const hasText = e => [...e.childNodes].some(node => node.nodeType == 3 && node.data.trim());
  return Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map(e => {
    const ink = luminance([getComputedStyle(e)[e instanceof SVGElement ? "fill" : "color"]]);
    return Math.max(ink / luminance(behind(e)), luminance(behind(e)) / ink);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (path := next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)):
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, and checks at the end that it asked for nothing else and logged nothing."""
    path, events, pages = tmp_path / "report.html", [], []

    def show(report, width=1100, **options):
        report.save_html(path)
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}, **options))
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(path.as_uri())
        return page

    yield show
    for page in pages:
        page.close()
    assert set(events) == {path.as_uri()}


@pytest.fixture
def report():
    text = textfeed.Text("basic_english", min_freq=2, specials=["<mask>"], start="<s>")
    return inspect([DATA / "train.jsonl", DATA / "dev.jsonl"], text, task="masked-lm")


def test_it_needs_no_script(show, report):
    page = show(report, java_script_enabled=False)
    assert page.locator("#findings li").count() == len(report.findings) > 0
    assert page.locator("#findings").bounding_box()["y"] < 200
    assert page.locator("#splits tbody tr").first.inner_text().split()[:3] == ["train", "60", "620"]
    boxes = [chart.bounding_box() for chart in page.locator("svg").all()]
    assert len(boxes) == 4 and all(box["width"] > 400 and box["height"] > 100 for box in boxes)


@pytest.mark.parametrize(("scheme", "paper"), [("light", "rgb(244, 245, 248)"), ("dark", "rgb(15, 18, 26)")])
def test_it_is_legible_in_light_and_dark(show, report, scheme, paper):
    page = show(report, color_scheme=scheme)
    background = "e => getComputedStyle(e).backgroundColor"
    assert page.locator("body").evaluate(background) == paper
    assert page.evaluate(CONTRAST) >= 4.5
    roles = ("text", "special", "unknown", "loss", "padding")
    assert len({page.locator(f".line .{role}").first.evaluate(background) for role in roles}) == len(roles)


def test_it_fits_a_phone(show, report, odd_report):
    for each in (odd_report, report):
        page = show(each, 360)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".scroll").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")


def test_users_text_stays_text(show, odd_report):
    page = show(odd_report, bypass_csp=True)  # The escaping must hold by itself.
    assert page.locator("script, img, [onload]").count() == 0
    assert page.title().startswith("<script>document.title='x'</script>")
    shown = page.locator(".labels tbody th").all_inner_texts()
    assert {"</style></svg></title><b>", r"$\frac{1}{$", r"a\u202eb\u2066c"} <= set(shown)
