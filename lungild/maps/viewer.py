"""The page for stepping through a mapped scan: one file, which needs no network."""

import base64

from common.report import style
from lungild.maps import captions, colours, packing, painting
from lungild.maps.mapped import Map
from lungild.maps.planes import choose_planes, slice_edges_mm


def page(result: Map) -> str:
    grid = result.scan.grid
    planes = choose_planes(result)
    packed = packing.pack(result, planes.box)
    slices = len(result.labels)
    rows, columns = result.labels[0][planes.box].shape
    scan = {
        "rows": rows,
        "columns": columns,
        "rowMm": grid.spacing_mm[0],
        "columnMm": grid.spacing_mm[1],
        "edgesMm": slice_edges_mm(grid).round(3).tolist(),
        "captions": [captions.slice_caption(result, index) for index in reversed(range(slices))],
        "exact": packed.error_hu is None,
        "lowestHu": packing.LOWEST_HU,
        "highestHu": packing.HIGHEST_HU,
        "stepHu": packing.STEP_HU,
        "windows": {"lung": painting.LUNG_WINDOW_HU, "mediastinal": painting.MEDIASTINAL_WINDOW_HU},
        "classes": list(result.classes),
        "tints": {label: colours.rgb(colour) for label, colour in result.tints.items()},
        "emphysemaTint": colours.rgb(colours.EMPHYSEMA_COLOUR),
        "lungOutline": colours.LUNG_OUTLINE_COLOUR,
        "texture": colours.TEXTURE,
    }
    return style.render(
        "lungild.maps",
        "viewer.html.jinja",
        name=result.name,
        purpose=captions.PURPOSE,
        cautions=result.cautions,
        legend=captions.legend(result),
        whole_lung=captions.whole_lung(result),
        regions=captions.regions(result),
        emphysema_colour=None if result.emphysema is None else colours.EMPHYSEMA_COLOUR,
        gapped=grid.gapped,
        error_hu=packed.error_hu,
        smoothed=packed.smoothed,
        first_slice=slices - 1 - planes.axial,
        first_row=planes.coronal - planes.box[0].start,
        scan=scan,
        ct=[base64.b64encode(content).decode() for content in packed.ct],
        masks=[base64.b64encode(content).decode() for content in packed.masks],
    )
