"""What the site generates: the examples' outputs, the home page, notebooks and API reference."""

import ast
import re
from pathlib import Path

import nbformat
from examples import with_outputs
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File
from nbconvert import MarkdownExporter

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"), key=lambda p: int(p.stem.split("-")[0]))
# The page of each public namespace, and the file that lists its names.
NAMESPACES = {
    "bayesift": "src/bayesift/__init__.pyi",
    "bayesift.priors": "src/bayesift/priors.py",
    "bayesift.datasets": "src/bayesift/datasets/__init__.py",
    "bayesift.estimators": "src/bayesift/estimators/__init__.py",
    "bayesift.models": "models/__init__.pyi",
    "bayesift.custom_steps": "custom_steps/__init__.pyi",
    "bayesift.studies": "src/bayesift/studies/__init__.py",
}


@event_priority(100)
def on_config(config):
    """Add the generated pages to the navigation."""
    sections = {name: pages for entry in config.nav[1:] for name, pages in entry.items()}
    sections["Guides"].append({"Notebooks": [f"notebooks/{path.stem}.md" for path in NOTEBOOKS]})
    sections["Reference"].append({"API": [f"api/{name}.md" for name in NAMESPACES]})


def on_files(files, config):
    pages = {"index.md": (ROOT / "README.md").read_text("utf-8")}
    for file in files.documentation_pages():
        pages[file.src_uri] = file.content_string
        files.remove(file)
    for name, text in list(pages.items()):
        pages[name], plots = with_outputs(text, name)
        pages |= {Path(name).with_name(plot).as_posix(): data for plot, data in plots.items()}
    pages |= {f"api/{name}.md": reference(name) for name in NAMESPACES}
    for path in NOTEBOOKS:
        pages |= notebook_pages(path)
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))


def on_page_markdown(markdown, page, **_):
    """Point links that were written for the repository at the site's pages."""
    if page.file.src_uri == "index.md":
        markdown = re.sub(r"\[([^]]+)\]\([A-Z]+\.\w+\)", r"`\1`", markdown).replace("](docs/", "](")
    markdown = re.sub(r"\]\((?:\.\./)?((?:\.\./)?notebooks/[\w-]+)\.ipynb\)", r"](\1.md)", markdown)
    return markdown.replace("](../docs/", "](../")


def on_page_content(html, **_):
    """Drop the markers of the docstrings' Sphinx roles, which leaves their names as code."""
    return re.sub(r":(?:class|func|meth|attr|data|mod):<code>~?", "<code>", html)


def reference(namespace):
    """List a namespace's functions and classes: those it exports, or else those it defines."""
    source = NAMESPACES[namespace]
    body = ast.parse((ROOT / source).read_text("utf-8")).body
    names = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    if not names:
        imports = [node for node in body if isinstance(node, ast.ImportFrom) and node.module]
        names = [alias.asname or alias.name for node in imports for alias in node.names]
    public = [name for name in names if name[0] != "_" and f"{namespace}.{name}" not in NAMESPACES]
    public.sort(key=lambda name: (name[0].isupper(), name))
    entries = [f"::: {namespace}.{name}" for name in public]
    return "\n\n".join([f"# {namespace}", *entries])


def notebook_pages(path):
    """Return a notebook's saved outputs as Markdown, with its pictures."""
    exporter = MarkdownExporter()
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            # Markdown would garble the indented HTML of a table, and each has a plain twin.
            output.get("data", {}).pop("text/html", None)
    text, resources = exporter.from_notebook_node(notebook, {"unique_key": path.stem})
    pictures = {f"notebooks/{name}": data for name, data in resources["outputs"].items()}
    return {f"notebooks/{path.stem}.md": text, **pictures}
