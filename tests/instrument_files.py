"""Small files in the formats of microscopes, written by their specifications."""

import struct

import numpy as np
import tifffile

_OME = "http://www.openmicroscopy.org/Schemas/OME/2016-06"


def write_czi(path, scenes, pixel_metres=2e-7):
    """Each scene is a list of tiles: the x and y of its corner, and its channels."""
    from pylibCZIrw.czi import create_czi

    with create_czi(str(path)) as file:
        for scene, tiles in enumerate(scenes):
            for corner, channels in tiles:
                for number, plane in enumerate(channels):
                    file.write(np.atleast_3d(plane), corner, {"C": number}, scene=scene)
        names = {0: "GFP", 1: "DAPI"}
        file.write_metadata(channel_names=names, scale_x=pixel_metres, scale_y=pixel_metres)
    return path


def write_czi_planes(path, planes):
    """Each plane is its scene, its indices, and the value of all its pixels."""
    from pylibCZIrw.czi import create_czi

    with create_czi(str(path)) as file:
        for scene, indices, value in planes:
            file.write(np.full((6, 8, 1), value, np.uint16), (50 * scene, 0), indices, scene=scene)
        names = {i["C"]: f"dye {i['C']}" for _, i, _ in planes if "C" in i}
        file.write_metadata(channel_names=names, scale_x=1e-7, scale_y=1e-7, scale_z=5e-7)
    return path


def lif_image(name, order, pixels, tags=None, more=""):
    """The XML and the bytes of an image with 1 µm pixels, whose axes are stored in `order`.

    A view that leaves out the ends of the rows is stored with them, as padding.
    """
    lengths, steps = (dict(zip(order, v, strict=True)) for v in (pixels.shape, pixels.strides))
    dimensions = "".join(
        f'<DimensionDescription DimID="{number}" NumberOfElements="{lengths[axis]}" Origin="0" '
        f'Unit="m" Length="{(lengths[axis] - 1) * 1e-6}" BytesInc="{steps[axis]}" BitInc="0"/>'
        for axis, number in {"X": 1, "Y": 2, "Z": 3, "T": 4, "M": 10}.items()
        if axis in order
    )
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="{8 * pixels.itemsize}" '
        'Min="0" Max="1" NameOfMeasuredQuantity="" Unit="" LUTName="Blue" IsLUTInverted="0" '
        f'BytesInc="{number * steps.get("C", 0)}" BitInc="0"><ChannelProperty><Key>DyeName</Key>'
        "<Value>Leica/DAPI</Value></ChannelProperty></ChannelDescription>"
        for number, tag in enumerate(tags or [0] * lengths.get("C", 1))
    )
    xml = (
        f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
        f"<Dimensions>{dimensions}</Dimensions></ImageDescription>{more}</Image></Data>"
    )
    return xml, (pixels.base if tags else pixels).tobytes()


def write_lif_project(path, *images):
    elements, blocks = "", b""
    for number, (xml, content) in enumerate(images):
        elements += f'{xml}<Memory Size="{len(content)}" MemoryBlockID="{number}"/></Element>'
        blocks += struct.pack("<IIBQBI", 0x70, 16, 0x2A, len(content), 0x2A, 1)
        blocks += str(number).encode("utf-16-le") + content
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    path.write_bytes(header + blocks)
    return path


def write_lif(path, tiles, places, flags=""):
    """One image of the axes M, Y and X. `places` are the stage's x and y, in pixels."""
    stage = "".join(f'<Tile PosX="{x * 1e-6}" PosY="{y * 1e-6}"/>' for x, y in places)
    scan = f'<Attachment Name="TileScanInfo" {flags}>{stage}</Attachment>'
    return write_lif_project(path, lif_image("scan", "MYX", tiles.copy(), more=scan))


def write_ome_set(folder, images, description):
    """A file for each channel of each image, as `wIMAGE_cCHANNEL.ome.tif`.

    The description is in "each" file, or in a "companion" to which they point, or in one that
    they know nothing of ("aside").
    """
    folder.mkdir(exist_ok=True)
    described, planes = "", {}
    for number, channels in enumerate(images):
        count, height, width = np.shape(channels)
        names = [f"w{number}_c{channel}.ome.tif" for channel in range(count)]
        planes |= dict(zip(names, channels, strict=True))
        described += (
            f'<Image ID="Image:{number}" Name="well {number}"><Pixels ID="Pixels:{number}" '
            f'DimensionOrder="XYCZT" Type="uint16" SizeX="{width}" SizeY="{height}" SizeZ="1" '
            f'SizeC="{count}" SizeT="1" PhysicalSizeX="0.5" PhysicalSizeY="0.5">'
        )
        for channel, name in enumerate(names):
            described += (
                f'<TiffData FirstC="{channel}" IFD="0" PlaneCount="1">'
                f'<UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>'
            )
        described += "</Pixels></Image>"

    def xml(name, body):
        return f'<?xml version="1.0"?><OME xmlns="{_OME}" UUID="urn:uuid:{name}">{body}</OME>'

    pointer = '<BinaryOnly MetadataFile="set.companion.ome" UUID="urn:uuid:set"/>'
    for name, plane in planes.items():
        own = {"each": xml(name, described), "companion": xml(name, pointer)}.get(description)
        tifffile.imwrite(folder / name, plane, description=own, metadata=None, ome=False)
    if description != "each":
        (folder / "set.companion.ome").write_text(xml("set", described))
    return folder
