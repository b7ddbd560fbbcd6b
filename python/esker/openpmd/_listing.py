"""A series in a few lines."""

from ._series import Series


def list_series(series: Series, longer: bool = False) -> None:
    """Prints what a series holds. With `longer`, also who made it, and every name."""

    def text(name: str) -> str:
        return str(series.get_attribute(name)) if series.contains_attribute(name) else "unknown"

    series.parse_base()
    lines = [
        f"openPMD series: {series.name}",
        f"openPMD standard: {text('openPMD')}",
        f"openPMD extensions: {text('openPMDextension')}",
        "",
    ]
    if longer:
        lines += [
            f"data author: {text('author')}",
            f"data created: {text('date')}",
            f"data backend: {series.backend}",
            f"generating machine: {text('machine')}",
            f"generating software: {text('software')} (version: {text('softwareVersion')})",
            f"generating software dependencies: {text('softwareDependencies')}",
            "",
        ]
    meshes: set[str] = set()
    species: set[str] = set()
    for _, iteration in series.iterations.items():
        meshes.update(iteration.meshes)
        species.update(iteration.particles)
    lines.append(f"number of iterations: {len(series)} ({text('iterationEncoding')})")
    if longer and len(series):
        lines.append("  all iterations: " + " ".join(map(str, series.iterations)))
    for noun, names in [("meshes", meshes), ("particle species", species)]:
        lines += ["", f"number of {noun}: {len(names)}"]
        if longer and names:
            lines += [f"  all {noun}:", *(f"    {name}" for name in sorted(names))]
    print("\n".join(lines))
