"""From an uploaded table to a chart and documents, each opened again outside the sandbox."""

import csv
import io
import zipfile
from xml.etree import ElementTree

import docx
import openpyxl
import PIL.Image
import pypdf
import pytest
from support import output, quote

pytestmark = pytest.mark.on_node

ROWS = [("region", "amount"), ("北京", 100), ("Hà Nội", 20), ("北京", 200), ("Hà Nội", 80)]
TOTALS = [["Hà Nội", "100"], ["北京", "300"]]
OFFICE = "application/vnd.openxmlformats-officedocument."

PYTHON_REPORT = """
import sys
import docx, matplotlib.pyplot as plt, pandas as pd, pptx, weasyprint

path = sys.argv[1]
table = pd.read_excel(path) if path.endswith(".xlsx") else pd.read_csv(path)
totals = table.groupby("region")["amount"].sum()

totals.plot(kind="bar", color=["#ff0000", "#0000ff"])
plt.savefig("outputs/chart.png")
totals.to_excel("outputs/totals.xlsx")
weasyprint.HTML(string=totals.reset_index().to_html(index=False)).write_pdf("outputs/report.pdf")

document = docx.Document()
cells = document.add_table(0, 2)
for row in totals.items():
    for cell, value in zip(cells.add_row().cells, row):
        cell.text = str(value)
document.add_picture("outputs/chart.png")
document.save("outputs/report.docx")

deck = pptx.Presentation()
for region, amount in totals.items():
    slide = deck.slides.add_slide(deck.slide_layouts[0])
    slide.shapes.title.text, slide.placeholders[1].text = region, str(amount)
deck.save("outputs/deck.pptx")
"""

NODE_REPORT = """
import fs from 'node:fs';
import { parse } from 'csv-parse/sync';
import { Document, Packer, Paragraph } from 'docx';
import ExcelJS from 'exceljs';
import { PDFDocument } from 'pdf-lib';

const rows = parse(fs.readFileSync('uploads/a.csv'), { columns: true, bom: true });
const total = rows.reduce((sum, row) => sum + Number(row.amount), 0);

const book = new ExcelJS.Workbook();
book.addWorksheet('Total').addRow([rows[0].region, total]);
await book.xlsx.writeFile('outputs/a.xlsx');
const document = new Document({ sections: [{ children: [new Paragraph(`Total ${total}`)] }] });
fs.writeFileSync('outputs/a.docx', await Packer.toBuffer(document));
const pdf = await PDFDocument.create();
pdf.addPage().drawText(`Total ${total}`);
fs.writeFileSync('outputs/a.pdf', await pdf.save());
"""


def as_csv():
    """As Excel saves it: with a byte order mark and CRLF."""
    text = io.StringIO()
    csv.writer(text).writerows(ROWS)
    return text.getvalue().encode("utf-8-sig")


def as_workbook():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in ROWS:
        book.active.append(row)
    book.save(saved)
    return saved.getvalue()


def download(conversation, run):
    assert (output(run), run["stderr"]) == ("", "")
    return {a["name"]: io.BytesIO(conversation.get(a["url"]).body) for a in run["artifacts"]}


def slide_texts(deck, number):
    slide = ElementTree.fromstring(zipfile.ZipFile(deck).read(f"ppt/slides/slide{number}.xml"))
    return [text.text for text in slide.findall(".//{*}t")]


@pytest.mark.parametrize("name, make", [("销售.csv", as_csv), ("Doanh số.xlsx", as_workbook)])
def test_python_makes_a_chart_and_documents_from_an_upload(conversation, name, make):
    upload = conversation.put(f"attachments/{quote(name)}", data=make())
    run = conversation.python(PYTHON_REPORT, args=[upload["path"]])
    assert {artifact["name"]: artifact["media_type"] for artifact in run["artifacts"]} == {
        "chart.png": "image/png",
        "totals.xlsx": OFFICE + "spreadsheetml.sheet",
        "report.docx": OFFICE + "wordprocessingml.document",
        "deck.pptx": OFFICE + "presentationml.presentation",
        "report.pdf": "application/pdf",
    }
    files = download(conversation, run)

    chart = PIL.Image.open(files["chart.png"]).convert("RGB")
    area = {colour: pixels for pixels, colour in chart.getcolors(2**24)}
    assert area[0, 0, 255] / area[255, 0, 0] == pytest.approx(3, rel=0.05)

    sheet = openpyxl.load_workbook(files["totals.xlsx"]).active
    assert list(sheet.values) == [("region", "amount"), ("Hà Nội", 100), ("北京", 300)]

    document = docx.Document(files["report.docx"])
    assert [[cell.text for cell in row.cells] for row in document.tables[0].rows] == TOTALS
    assert len(document.inline_shapes) == 1

    assert [slide_texts(files["deck.pptx"], number) for number in (1, 2)] == TOTALS

    (page,) = pypdf.PdfReader(files["report.pdf"]).pages
    assert "".join(page.extract_text().split()) == "regionamountHàNội100北京300"


def test_node_makes_documents_from_an_upload(conversation):
    conversation.put("attachments/a.csv", data=as_csv())
    files = download(conversation, conversation.node(NODE_REPORT))
    assert list(openpyxl.load_workbook(files["a.xlsx"]).active.values) == [("北京", 400)]
    assert docx.Document(files["a.docx"]).paragraphs[0].text == "Total 400"
    assert pypdf.PdfReader(files["a.pdf"]).pages[0].extract_text().strip() == "Total 400"
