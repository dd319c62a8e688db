"""An audit's page in Chromium, for a model with 2,000 modules and hostile names."""

import html
import json
import re
import shutil

import pytest
import torch
from mixprec.torch import audit
from support import BUILD
from torch import nn

HOSTILE = [
    "<img src=x onerror=document['title']=1>",
    "</script><script>alert(1)</script>",
    "\"'&amp;</title></svg></td>",
    "\u202eevil\x1b[31m\n",
    "w" * 300,
]

# It uses the page as a person would, and leaves what it sees in the page's title.
VISITOR = """<script>
const [suspects, all, gradients] = document.querySelectorAll("section");
const rows = () => [...all.querySelectorAll("tbody tr")].filter((row) => row.checkVisibility());
const names = () => rows().map((row) => row.cells[0].textContent);
const sort = (text) =>
  [...all.querySelectorAll("th button")].find((x) => x.textContent == text).click();
const type = (text) => {
  all.querySelector("input").value = text;
  all.querySelector("input").dispatchEvent(new Event("input"));
};
const seen = { title: document.title, folded: names() };
seen.text = document.body.innerText.slice(0, 400);
seen.elements = [...document.querySelectorAll("img, script")].map((x) => x.tagName);
seen.spare = [document.documentElement, ...document.querySelectorAll(".wide")].map(
  (x) => x.clientWidth - x.scrollWidth);
seen.labels = [...document.querySelectorAll("svg text")].map((x) => x.textContent);
seen.clipped = [...document.querySelectorAll("svg text")].filter((x) => {
  const [own, plot] = [x, x.closest("svg")].map((one) => one.getBoundingClientRect());
  return own.left < plot.left - 1 || own.right > plot.right + 1;
}).map((x) => x.textContent);
seen.gradients = [...gradients.querySelectorAll("th")].map((x) => x.textContent);
sort("largest");
all.querySelector(".group button").click();
seen.largest = names();
sort("largest");
seen.smallest = names();
type("OVERFLOWS down");
seen.filtered = names();
document.title = JSON.stringify(seen);
</script>"""


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(8), nn.Linear(8, 8), nn.Linear(8, 8)
        self.act = nn.GELU()

    def forward(self, x):
        return x + self.down(self.act(self.up(self.norm(x)))) / 30


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium; run ./dev page")
@pytest.mark.slow
def test_the_page(shell):
    torch.manual_seed(0)
    model = nn.Sequential()
    model.blocks = nn.Sequential(*(Block() for _ in range(400)))
    for name in HOSTILE:
        model.add_module(name, nn.Linear(8, 8))
    for i in (17, 333):
        model.blocks[i].up.weight.data *= 3e3
        model.blocks[i].down.weight.data *= 300 + i
    model.get_submodule(HOSTILE[0]).weight.data *= 10
    report = audit(
        model, [torch.randn(16, 8)], {"dtype": "float16"}, loss=lambda y, _: y.float().mean()
    )
    assert len(report.modules) > 2000

    def visit(page, *options):
        options += ("--headless", "--no-sandbox", f"--user-data-dir={shell.folder}/profile")
        return shell.run("chromium", *options, page.as_uri()).stdout

    page = shell.write("audit.html", report.to_html())
    visit(page, f"--screenshot={BUILD}/page.png", "--window-size=1100,3600")
    visited = shell.write("visited.html", report.to_html().replace("</html>", VISITOR))
    dom = visit(visited, "--dump-dom", "--window-size=1024,800")
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom, re.S)[1]))

    assert (seen["title"], seen["elements"]) == ("Sequential in float16 on cpu", ["SCRIPT"] * 2)
    assert re.match(r"Seq.*\s+The .* not finite, because blocks.17.down .*\s+Add to", seen["text"])
    assert {*HOSTILE[:3], "blocks.*.down \u00d7\u00a0400"} < {*seen["folded"]}
    assert len(seen["folded"]) < 20
    assert (min(seen["spare"]), seen["clipped"]) == (0, [])
    assert {"blocks.17.down", "blocks.333.down", "magnitude of values", "blocks.0"} < {
        *seen["labels"]
    }
    assert {"weights", "lost updates"} < {*seen["gradients"]}
    downs = [f"blocks.{i}.down" for i in range(400)]
    downs.sort(key=lambda name: report.modules[name].largest)
    assert [name for name in seen["smallest"] if name in downs][-2:] == downs[-2:]
    assert [name for name in seen["largest"] if name in downs][:2] == downs[:-3:-1]
    assert sorted(seen["filtered"]) == [
        "blocks.*.down \u00d7\u00a0400",
        "blocks.17.down",
        "blocks.333.down",
    ]
