"""What code shows reaches the user as an artifact, once, however the program was started."""

import io
import shlex

import pytest
from PIL import Image
from support import output

PLOT = "import matplotlib.pyplot as plt\nplt.bar([1], [2], color='#ff0000')\n"
RED = "from PIL import Image\nimage = Image.new('RGB', (30, 20), 'red')\n"
PLOTLY = "import plotly.graph_objects as go\nchart = go.Figure(go.Bar(y=[4711]))\n"
NOTEBOOK = "from IPython.display import *\n"
# Each leaves a red picture, or a page with 4711, under these names.
CELLS = {
    "show": (PLOT + "plt.show()", "figure-1.png"),
    "never shown": (PLOT, "figure-1.png"),
    "the figure as the value": (PLOT + "plt.gcf()", "figure-1.png"),
    "shown in two ways": (
        PLOT + "plt.gcf().show()\ndisplay(plt.gcf())\nplt.show()",
        "figure-1.png",
    ),
    "two": (PLOT + "plt.show()\n" + PLOT + "plt.show()", "figure-1.png figure-2.png"),
    "on Agg": ("import matplotlib\nmatplotlib.use('Agg')\n" + PLOT + "plt.show()", "figure-1.png"),
    "saved, then shown": (PLOT + "plt.savefig('outputs/a.png', dpi=50)\nplt.show()", "a.png"),
    "shown, then saved": (PLOT + "plt.show()\nplt.savefig('outputs/a.png')", "a.png"),
    "saved aside, then shown": (PLOT + "plt.savefig('a.png')\nplt.show()", "a.png"),
    "saved in /mnt/data": (PLOT + "plt.savefig('/mnt/data/a.png')\nplt.show()", "a.png"),
    "changed after saving": (
        PLOT + "plt.savefig('outputs/a.png')\nplt.title('t')\nplt.show()",
        "a.png figure-1.png",
    ),
    "saved for a document": (PLOT + "plt.savefig('/tmp/a.png')\nplt.close()", ""),
    "saved out of sight, and left open": (PLOT + "plt.savefig('/tmp/a.png')", "a.png"),
    "redrawn": (PLOT + "for n in 1, 2:\n    plt.title(n)\n    plt.pause(0.001)", "figure-1.png"),
    "animated": (
        PLOT + "from matplotlib.animation import FuncAnimation\n"
        "a = FuncAnimation(plt.gcf(), plt.title, frames=2)\nplt.show()",
        "animation-1.gif",
    ),
    "Pillow": (RED + "image.show()", "image-1.png"),
    "Pillow, saved": (RED + "image.save('outputs/a.png')\nimage", "a.png"),
    "Pillow, read": (RED + "image.save('/tmp/a.png')\nImage.open('/tmp/a.png').show()", "a.png"),
    "OpenCV": (
        RED + "image.save('/tmp/a.png')\nimport cv2\n"
        "cv2.imshow('t', cv2.imread('/tmp/a.png'))\ncv2.waitKey(0);",
        "image-1.png",
    ),
    "IPython": (
        RED
        + "image.save('/tmp/a.png')\n"
        + NOTEBOOK
        + "display(Image('/tmp/a.png'), HTML('<b>4711</b>'))",
        "a.png chart-1.html",
    ),
    "plotly": (PLOTLY + "chart.show()", "chart-1.html"),
    "plotly, saved": (
        PLOTLY + "chart.write_html('outputs/a.html', include_plotlyjs='cdn')\nchart",
        "a.html",
    ),
    "folium, saved": (
        "import folium\nm = folium.Map([1, 4711])\nm.save('outputs/a.html')\nm",
        "a.html",
    ),
    "a browser": (
        "import webbrowser\nopen('a b.html', 'w').write('4711')\n"
        "webbrowser.open('file:///workspace/a%20b.html');",
        "a b.html",
    ),
    "Graphviz": ("import graphviz\ngraphviz.Source('graph {bgcolor=red a}')", "image-1.png"),
}


def names_of(conversation, artifacts):
    for item in artifacts:
        content = conversation.get(item["url"]).body
        if item["name"].endswith(".html"):
            assert b"4711" in content
        else:
            colours = Image.open(io.BytesIO(content)).convert("RGB").getcolors(2**24)
            assert any(colour == (255, 0, 0) and pixels > 500 for pixels, colour in colours)
    return " ".join(sorted(item["name"] for item in artifacts))


@pytest.mark.parametrize("name", CELLS)
def test_what_a_cell_shows_is_given_once_and_quietly(conversation, name):
    code, expected = CELLS[name]
    result = conversation.post("tools/run_python", {"code": code})
    assert (output(result["run"]), result["run"]["stderr"]) == ("", "")
    assert names_of(conversation, result["artifacts"]) == expected
    assert "not_delivered" not in str(result["run"]["notices"])


def test_a_figure_is_given_however_python_was_started(conversation):
    code = PLOT + "plt.show()"
    conversation.put("files/plot.py", data=code.encode())
    child = "import subprocess; subprocess.run(['python', '-I', 'plot.py'], cwd='/workspace')"
    venv = (
        "python3 -m venv --without-pip --system-site-packages /tmp/v && /tmp/v/bin/python plot.py"
    )
    runs = [
        conversation.python(code),
        conversation.run(f"cd /tmp && python3 -c {shlex.quote(code)}"),
        conversation.python(child),
        conversation.run(venv),
        conversation.run("sudo --user user python3 plot.py"),
        conversation.finish(conversation.start("sudo python3 <plot.py")),
    ]
    assert [names_of(conversation, run["artifacts"]) for run in runs] == [
        f"figure-{n}.png" for n in range(1, 7)
    ]
    assert conversation.python(PLOT)["artifacts"] == []  # a script shows only what it says


def test_a_context_has_its_figures_as_results_and_not_twice(conversation):
    for code in PLOT + "plt.show()", RED + "image.show()":
        run = conversation.python(code, context="main")
        assert ["png" in result for result in run["results"]] == [True] and not run["artifacts"]


def test_a_figure_is_given_though_the_cell_fails_later(conversation):
    result = conversation.post("tools/run_python", {"code": PLOT + "1 / 0"})
    assert result["is_error"] and names_of(conversation, result["artifacts"]) == "figure-1.png"


def test_a_program_shows_a_hundred_things_at_most(conversation):
    code = RED + "for n in range(103):\n    image.putpixel((0, 0), n)\n    image.show()"
    run = conversation.python(code)
    assert len(run["artifacts"]) == 100 and run["stderr"].count("first 100") == 1


def test_chatgpts_module_for_tables_gives_one(conversation):
    code = (
        "import ace_tools as t, pandas\nt.display_dataframe_to_user('A/B', pandas.DataFrame([7]))"
    )
    run = conversation.python(code)
    (item,) = run["artifacts"]
    assert item["name"] == "A_B.csv" and b"0,7" in conversation.get(item["url"]).body
    assert "7" in output(run)
