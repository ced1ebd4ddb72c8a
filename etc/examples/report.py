"""Runs in a sandbox: turns the uploaded sales.xlsx (made-up figures) into a chart and a report."""

import matplotlib.pyplot as plt
import pandas as pd
from docx import Document
from docx.shared import Inches

CHART = "/workspace/outputs/chart.png"

sales = pd.read_excel("/workspace/uploads/sales.xlsx")
sales["Revenue"] = sales["Units"] * sales["Unit price"]
totals = sales.groupby("City")["Revenue"].sum().sort_values(ascending=False)
summary = f"Revenue was {totals.sum():,.2f}, led by {totals.index[0]}."

monthly = sales.pivot_table(index="Month", columns="City", values="Revenue", aggfunc="sum")
monthly.index = monthly.index.strftime("%b %Y")
monthly.plot.bar(title="Revenue by month and city", xlabel="", rot=0, figsize=(8, 4.5))
plt.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.savefig(CHART, dpi=120, bbox_inches="tight")

report = Document()
report.add_heading("Sales report", level=0)
report.add_paragraph(summary)
report.add_picture(CHART, width=Inches(6))
table = report.add_table(rows=1, cols=2, style="Light List Accent 1")
table.cell(0, 0).text, table.cell(0, 1).text = "City", "Revenue"
for city, revenue in totals.items():
    name, amount = table.add_row().cells
    name.text, amount.text = city, f"{revenue:,.2f}"
report.save("/workspace/outputs/report.docx")

print(summary)
