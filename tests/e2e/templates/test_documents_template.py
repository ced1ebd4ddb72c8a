"""The `documents` template, within the default limits. `make test-desktop` runs these."""

import io

import pypdf
import pytest
from PIL import Image

pytestmark = pytest.mark.desktop

TEXT = "Übersicht 销售额"
MAKE = {
    "docx": f"""
import docx
made = docx.Document()
made.add_heading("{TEXT}")
made.add_page_break()
made.add_paragraph("Second")
made.save("Bericht ü.docx")
""",
    "pptx": f"""
import pptx
made = pptx.Presentation()
for title in "{TEXT}", "Second":
    made.slides.add_slide(made.slide_layouts[0]).shapes.title.text = title
made.save("Bericht ü.pptx")
""",
}
SHOOT = {
    "chromium": """
for n in 1 2; do
    chromium --headless --screenshot=$n.png --window-size=1280,720 $n.html
done
""",
    "playwright": """node --input-type=module <<'END'
import { chromium } from "playwright-core";
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
for (const n of [1, 2]) {
    await page.goto(`file:///workspace/${n}.html`);
    await page.screenshot({ path: `${n}.png` });
}
await browser.close();
END
""",
}
SLIDES = """
import pptx
deck = pptx.Presentation()
deck.slide_width, deck.slide_height = 12192000, 6858000
for n in 1, 2:
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    slide.shapes.add_picture(f"{n}.png", 0, 0, deck.slide_width, deck.slide_height)
deck.save("deck.pptx")
"""


@pytest.fixture
def documents(new_conversation):
    return new_conversation(template="documents")


def render(conversation, name):
    """The PDF of an office file, and an image of each page, as the model is told to make them."""
    run = conversation.run(
        f"soffice --headless --convert-to pdf --outdir outputs '{name}'"
        " && pdftoppm -png -r 80 outputs/*.pdf outputs/page"
    )
    assert run["status"] == "succeeded", run
    files = {item["name"]: conversation.get(item["url"]).body for item in run["artifacts"]}
    pdf = pypdf.PdfReader(io.BytesIO(files.pop(name[:-4] + "pdf")))
    return pdf, [Image.open(io.BytesIO(files[page])).convert("RGB") for page in sorted(files)]


@pytest.mark.parametrize("kind", MAKE)
def test_an_office_file_becomes_a_pdf_and_images_of_its_pages(documents, kind):
    documents.py(MAKE[kind])
    pdf, images = render(documents, f"Bericht ü.{kind}")
    texts = ["".join(page.extract_text().split()) for page in pdf.pages]
    assert texts == [TEXT.replace(" ", ""), "Second"]
    assert len(images) == 2
    for image in images:
        darkest, lightest = image.convert("L").getextrema()
        assert darkest < 128 and lightest == 255


@pytest.mark.parametrize("way", SHOOT)
def test_html_pages_become_slides_by_screenshot(documents, way):
    colours = [(255, 0, 0), (0, 0, 255)]
    for n, colour in enumerate(colours, 1):
        page = f"""<meta charset=utf-8><body style="margin: 0">
            <div id=slide style="width: 1280px; height: 720px">{TEXT}</div>
            <script>slide.style.background = "rgb{colour}"</script>"""
        documents.put(f"files/{n}.html", data=page.encode())
    documents.sh(SHOOT[way])
    documents.py(SLIDES)
    _, images = render(documents, "deck.pptx")
    for image, colour in zip(images, colours, strict=True):
        corner = image.getpixel((image.width - 5, image.height - 5))
        assert corner == pytest.approx(colour, abs=8)
