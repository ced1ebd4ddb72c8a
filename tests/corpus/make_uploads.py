"""Runs in a sandbox, and leaves in outputs/ the uploads that brief.md describes."""

import json
import os
import random
import sqlite3
import subprocess
import zipfile

import docx
import openpyxl
import pandas as pd
import pptx
from PIL import Image, ImageDraw, ImageFont

os.chdir("outputs")
random.seed(1)


def write(name, text):
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)


def convert(name, kind):
    subprocess.run(["soffice", "--headless", "--convert-to", kind, name], check=True)


sales = pd.DataFrame(
    {
        "date": f"2024-{n // 10 + 1:02}-{n % 10 + 1:02}",
        "region": ("North", "South", "East", "West")[n % 4],
        "product": ("Widget", "Gadget", "Gizmo")[n % 3],
        "units": random.randint(1, 50),
        "price": round(random.uniform(5, 40), 2),
    }
    for n in range(120)
)
sales["revenue"] = (sales.units * sales.price).round(2)
sales.to_csv("sales.csv", index=False)
sales.to_parquet("sales.parquet")
for name in "sales.xlsx", "sales.ods":
    sales.to_excel(name, sheet_name="Sales", index=False)
convert("sales.xlsx", "xls")
with sqlite3.connect("shop.db") as database:
    sales.to_sql("sales", database, index=False)
database.close()
write("Umsätze März.csv", "Stadt;Umsatz\nKöln;1200,50\nMünchen;980,25\nZürich;1500,00\n")

book = openpyxl.Workbook()
book.active.title = "Budget"
book.active.append(["Item", "Qty", "Price", "Total"])
for n, row in enumerate([("Desk", 2, 150), ("Chair", 4, 60), ("Lamp", 3, 20)], 2):
    book.active.append([*row, f"=B{n}*C{n}"])
book.active["D5"] = "=SUM(D2:D4)"
book.save("budget.xlsx")

report = docx.Document()
report.add_heading("Quarterly Report")
report.add_paragraph("Revenue grew by 12 percent.")
report.add_paragraph("Prepared for ACME Corp.")
table = report.add_table(0, 2, "Table Grid")
for row in ("Region", "Total"), ("North", "100"), ("South", "200"):
    for cell, value in zip(table.add_row().cells, row):
        cell.text = value
report.save("report.docx")
convert("report.docx", "doc")
convert("report.docx", "odt")
for words in "Appendix", "Contact us":
    report.add_paragraph(words).paragraph_format.page_break_before = True
report.save("/tmp/report.docx")
convert("/tmp/report.docx", "pdf")

deck = pptx.Presentation()
for title in "Kickoff", "Roadmap", "Questions":
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = title, f"Notes on the {title.lower()}"
deck.save("deck.pptx")

scan = Image.new("RGB", (1654, 800), "white")
font = ImageFont.truetype("LiberationSans-Regular.ttf", 60)
lines = "INVOICE 2024-117\nTotal due: 450.00 EUR"
ImageDraw.Draw(scan).text((150, 200), lines, "black", font, spacing=50)
scan.save("scan.png", dpi=(200, 200))
scan.save("scan.pdf", resolution=200)

photo = Image.merge("RGB", [Image.linear_gradient("L").rotate(turn) for turn in (0, 90, 180)])
photo = photo.resize((1600, 1200))
for n, colour in enumerate("red green blue yellow white purple".split()):
    draw, x, y = ImageDraw.Draw(photo), 150 + n % 3 * 480, 200 + n // 3 * 500
    (draw.rectangle if n % 2 else draw.ellipse)((x, y, x + 300, y + 300), colour)
photo.save("photo.jpg", quality=90)
write(
    "logo.svg",
    '<svg xmlns="http://www.w3.org/2000/svg" width="200" height="100" viewBox="0 0 200 100">'
    '<rect width="200" height="100" fill="blue"/>'
    '<text x="30" y="65" font-size="48" fill="white">ACME</text></svg>',
)

ffmpeg = "ffmpeg -v error -f lavfi -i".split()
video = "testsrc=s=640x360:r=25:d=3 -f lavfi -i sine=440:d=3 -pix_fmt yuv420p clip.mp4"
subprocess.run(ffmpeg + video.split(), check=True)
subprocess.run([*ffmpeg, "sine=440:d=2", "-bitexact", "tone.wav"], check=True)

orders = [
    {
        "id": n,
        "customer": {"name": f"Customer {n % 7}", "country": ("DE", "FR", "US")[n % 3]},
        "items": [
            {"sku": f"S-{random.randint(1, 9)}", "qty": random.randint(1, 5), "price": 2.5 * k}
            for k in range(1, n % 3 + 2)
        ],
    }
    for n in range(1, 21)
]
write("orders.json", json.dumps(orders))
links = "".join(f'<a href="/{name}">{name}</a> ' for name in ("home", "menu", "contact"))
write(
    "page.html",
    f"<!doctype html><html><head><title>Price list</title></head><body><h1>Prices</h1>{links}"
    "<table><tr><th>Name</th><th>Price</th></tr><tr><td>Tea</td><td>3</td></tr>"
    "<tr><td>Coffee</td><td>4</td></tr></table></body></html>",
)
write(
    "notes.md",
    "# Meeting notes\n\n- Budget\n- Hiring\n- Launch\n\n|Who|What|\n|---|---|\n|Ann|Plan|\n",
)
write(
    "access.log",
    "".join(
        f"192.0.2.{n % 12 + 1} - - [05/Mar/2024:{n // 10:02}:{n % 60:02}:00 +0000] "
        f'"GET /page{n % 7} HTTP/1.1" {200 if n % 10 else 404} {500 + n} "-" "Mozilla/5.0"\n'
        for n in range(200)
    ),
)
with zipfile.ZipFile("bundle.zip", "w") as bundle:
    bundle.write("sales.csv")
    bundle.write("notes.md")
