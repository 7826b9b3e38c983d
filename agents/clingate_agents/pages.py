"""The agents' reports. A template is a path in this package, such as "prescreen/worksheet.html"."""

from functools import partial

from clingate_text import pages

render = partial(pages.render, "clingate_agents")
