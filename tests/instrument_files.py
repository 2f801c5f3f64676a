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


def write_lif(path, tiles, places, flags="", pixel_metres=1e-6):
    """One 16-bit image of the axes M, Y and X. `places` are the stage's x and y, in pixels."""
    count, height, width = tiles.shape
    axes = (1, width, 2), (2, height, 2 * width), (10, count, 2 * width * height)
    dimensions = "".join(
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{n}" Origin="0" Unit="m" '
        f'Length="{(n - 1) * pixel_metres}" BytesInc="{step}" BitInc="0"/>'
        for axis, n, step in axes
    )
    stage = "".join(
        f'<Tile PosX="{x * pixel_metres}" PosY="{y * pixel_metres}"/>' for x, y in places
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children>'
        '<Element Name="scan"><Data><Image><ImageDescription><Channels>'
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" Min="0" Max="65535" '
        'NameOfMeasuredQuantity="" Unit="" LUTName="Blue" IsLUTInverted="0" BytesInc="0" '
        'BitInc="0"><ChannelProperty><Key>DyeName</Key><Value>Leica/DAPI</Value>'
        f"</ChannelProperty></ChannelDescription></Channels><Dimensions>{dimensions}</Dimensions>"
        f'</ImageDescription><Attachment Name="TileScanInfo" {flags}>{stage}</Attachment></Image>'
        f'</Data><Memory Size="{tiles.nbytes}" MemoryBlockID="m"/></Element>'
        "</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, tiles.nbytes, 0x2A, 1) + "m".encode("utf-16-le")
    path.write_bytes(header + block + tiles.astype("<u2").tobytes())
    return path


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
