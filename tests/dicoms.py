"""DICOM files, written by pydicom."""

import io

from pydicom import Dataset, uid
from pydicom.encaps import encapsulate


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def dicom(values, kind="MONOCHROME2", syntax=uid.ExplicitVRLittleEndian, stored=None, frame=None, **elements):
    """`frame` is pixel data that is compressed already."""
    dataset = item(SOPClassUID=uid.SecondaryCaptureImageStorage, SOPInstanceUID="1.2.3")
    dataset.set_pixel_data(values, kind, stored or 8 * values.itemsize, generate_instance_uid=False)
    if syntax == uid.RLELossless:
        dataset.compress(syntax, generate_instance_uid=False)
    if frame:
        dataset.PixelData = encapsulate([frame])
        dataset["PixelData"].VR = "OB"
    if syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = values.byteswap().tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update(elements)
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()
