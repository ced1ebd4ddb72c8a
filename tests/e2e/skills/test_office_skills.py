"""
Skills with the needs of the best-known office skills: they declare nothing, and count on the
template. No package server can be reached.
"""

import pytest
from support.clients.tools import call
from support.skills.installs import Config

pytestmark = pytest.mark.usefixtures("internet")

LAUNCH = """import os, socket, subprocess, sys
def office(profile, *words):
    socket.socket(socket.AF_UNIX).close()
    command = ["soffice", f"-env:UserInstallation=file://{profile}", "--headless", *words]
    subprocess.run(command, env=os.environ | {"SAL_USE_VCLPLUGIN": "svp"}, check=True, stdout=-3)
if __name__ == "__main__":
    office("/tmp/profile", *sys.argv[1:])
"""
CALCULATE = """import pathlib, sys
import defusedxml.minidom, openpyxl
from office.launch import office
office("/tmp/profile", "--terminate_after_init")
macro = pathlib.Path("assets/macro.xba").read_text()
pathlib.Path("/tmp/profile/user/basic/Standard/Module1.xba").write_text(macro)
address = "vnd.sun.star.script:Standard.Module1.Sums?language=Basic&location=application"
office("/tmp/profile", "--norestore", address, str(pathlib.Path(sys.argv[1]).absolute()))
print(openpyxl.load_workbook(sys.argv[1], data_only=True).active["A2"].value)
"""
MACRO = """<?xml version="1.0"?>
<s:module xmlns:s="http://openoffice.org/2000/script" s:name="Module1" s:language="StarBasic">
Sub Sums
  book = ThisComponent : book.calculateAll : book.store : book.close(True)
End Sub
</s:module>
"""
SLIDE = """const { chromium } = require('playwright');
const sharp = require('sharp');
const Deck = require('pptxgenjs');
const React = require('react');
const { renderToStaticMarkup } = require('react-dom/server');
const { FaStar } = require('react-icons/fa');
module.exports = async (html, fileName) => {
  const browser = await chromium.launch();
  const page = await browser.newPage();
  await page.setContent(html);
  const title = await page.innerText('h1');
  await browser.close();
  const icon = Buffer.from(renderToStaticMarkup(React.createElement(FaStar, { size: 64 })));
  const png = await sharp(icon).png().toBuffer();
  const deck = new Deck();
  deck.addSlide().addText(title, { x: 1, y: 1, w: 8, fontSize: 40 })
    .addImage({ data: `image/png;base64,${png.toString('base64')}`, x: 1, y: 3, w: 1, h: 1 });
  await deck.writeFile({ fileName });
};
"""
READ_PAGE = """import sys
import docx, lxml.etree, numpy, pdfplumber, pptx, pypdf, pypdfium2, pytesseract, reportlab
from PIL import Image
from pdf2image import convert_from_path
print(pytesseract.image_to_string(convert_from_path(sys.argv[1], dpi=72)[0]).split()[0])
"""
OFFICE = {
    "scripts/office/launch.py": LAUNCH,
    "scripts/calculate.py": CALCULATE,
    "scripts/slide.js": SLIDE,
    "scripts/read_page.py": READ_PAGE,
    "assets/macro.xba": MACRO,
    "assets/helpers/text.js": "require('fontkit'); require('linebreak'); require('prismjs');\n"
    "require('mathjax-full/js/mathjax.js'); require('docx'); require('pdf-lib');",
}
PROGRAMS = "soffice, pandoc, pdftoppm, pdfimages, qpdf, tesseract, fc-list, gcc, uv"


@pytest.fixture
def conversation(workspace):
    config = Config(workspace, network={"default": "none"})
    config.install("office", OFFICE, f"metadata: {{x: {{requires: {{bins: [{PROGRAMS}]}}}}}}\n")
    assert "It declares no dependencies" in config.log("office")
    return config.conversation()


def shell(conversation, command):
    return call(conversation, "run_shell", command=f"set -e\n{command}", skill="office")


def test_a_workbook_is_recalculated_by_a_macro(conversation):
    conversation.py(
        "import openpyxl; book = openpyxl.Workbook(); book.active['A1'] = 6\n"
        "book.active['A2'] = '=A1*7'; book.save('outputs/f.xlsx')"
    )
    assert shell(conversation, "python scripts/calculate.py outputs/f.xlsx").startswith("42\n")


def test_html_becomes_a_slide_that_is_read_rendered_and_read_again(conversation):
    printed = shell(
        conversation,
        """node -e "require('./scripts/slide')('<h1>Quarterly</h1>', 'deck.pptx')"
        cp -r assets/helpers . && node helpers/text.js
        unzip -p deck.pptx ppt/slides/slide1.xml | grep -o Quarterly
        python scripts/office/launch.py --convert-to pdf deck.pptx
        qpdf --show-npages deck.pdf
        python scripts/read_page.py deck.pdf""",
    )
    assert printed.startswith("Quarterly\n1\nQuarterly\n"), printed
