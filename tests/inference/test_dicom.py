import io
import sys

import numpy as np
import pytest
from audits import audited
from dicoms import dicom, item
from PIL import Image
from pydicom import dcmread, uid
from pydicom.pixels import convert_color_space

from sightmill.core import InputError
from sightmill.inference.normalise import UnreadableImage, describe, normalise, patient, peaks
from sightmill.monitoring.recording import Kept
from sightmill.review.desk import picture_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROW = np.array([[0, 1000, 1100, 1200, 4000, 4000]], np.uint16)
WINDOW = {"WindowCenter": 1100, "WindowWidth": 400}
WINDOWED = [0, 64, 128, 192, 255, 255]
COLOURS = np.array([[(200, 40, 40), (40, 200, 40)], [(40, 40, 200), (250, 250, 0)]], np.uint8)


def seen(file, **settings):
    height, width, _ = describe(file)
    return np.asarray(Image.open(io.BytesIO(normalise(file, height, width, **settings)))).astype(int)


def greys(file, **settings):
    return pytest.approx(seen(file, **settings)[0, :, 0].tolist(), abs=1)


def encoded(values, kind, **options):
    Image.fromarray(values).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def table(entries, first, depth):
    found = item(LUTDescriptor=[len(entries), first, depth])
    found.add_new("LUTData", "OW", np.array(entries, "<u2").tobytes())
    return [found]


@pytest.fixture
def no_pydicom(monkeypatch):
    return lambda: monkeypatch.setitem(sys.modules, "pydicom", None)


@pytest.mark.parametrize("syntax", [*uid.UncompressedTransferSyntaxes, uid.RLELossless, uid.JPEG2000Lossless])
def test_window_is_applied_however_the_file_is_stored(tmp_path, syntax):
    frame = encoded(ROW, "JPEG2000", no_jp2=True) if syntax == uid.JPEG2000Lossless else None
    (tmp_path / "IM0001").write_bytes(file := dicom(ROW, syntax=syntax, frame=frame, PatientID="p7", **WINDOW))
    assert greys(tmp_path / "IM0001") == WINDOWED == greys(file, bits=8)
    assert describe(file) == (1, 6, False)
    assert patient(file) == "p7"
    assert peaks(file) is None


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({"RescaleSlope": 2, "RescaleIntercept": -2160, "WindowCenter": [40, 9], "WindowWidth": [800, 9]}, WINDOWED),
        ({"RescaleSlope": -1, "RescaleIntercept": 2200, **WINDOW}, [255, 192, 128, 64, 0, 0]),
        ({"RescaleSlope": None, "RescaleIntercept": None, **WINDOW}, WINDOWED),
        ({"VOILUTFunction": "SIGMOID", **WINDOW}, [0, 69, 128, 186, 255, 255]),
        ({"ModalityLUTSequence": table(range(1000, 1300), 1100, 16), **WINDOW}, [64, 64, 64, 128, 255, 255]),
        ({"VOILUTSequence": table(range(0, 4096, 8), 1000, 16), **WINDOW}, [0, 0, 50, 100, 255, 255]),
        ({"VOILUTSequence": table(np.arange(1024) // 4, 500, 8)}, [0, 125, 150, 175, 255, 255]),
        ({"SharedFunctionalGroupsSequence": [item(FrameVOILUTSequence=[item(**WINDOW)])]}, WINDOWED),
        ({}, [0, 64, 70, 76, 255, 255]),
        ({"WindowCenter": 0, "WindowWidth": 0}, [0, 64, 70, 76, 255, 255]),
        ({"PixelPaddingValue": 0}, [0, 0, 8, 17, 255, 255]),
    ],
)
def test_grey_is_shown_as_the_file_says(elements, expected):
    assert greys(dicom(ROW, **elements)) == expected
    assert greys(dicom(ROW, "MONOCHROME1", **elements)) == [255 - value for value in expected]


def test_signed_values_are_windowed():
    assert greys(dicom(ROW.astype(np.int16) - 1100, WindowCenter=0, WindowWidth=400)) == WINDOWED


def test_eight_bits_with_no_window_keep_their_values():
    assert greys(dicom(np.array([[40, 90]], np.uint8))) == [40, 90]


def test_colour_keeps_its_colours():
    descriptors = {f"{name}PaletteColorLookupTableDescriptor": [4, 0, 16] for name in ("Red", "Green", "Blue")}
    entries = {
        f"{name}PaletteColorLookupTableData": (COLOURS[..., place].astype("<u2") * 257).tobytes()
        for place, name in enumerate(("Red", "Green", "Blue"))
    }
    jpeg = encoded(COLOURS, "JPEG", quality=100, subsampling=0)
    for file in (
        dicom(COLOURS, "RGB"),
        dicom(COLOURS, "RGB", PlanarConfiguration=1, PixelData=COLOURS.transpose(2, 0, 1).tobytes()),
        dicom(COLOURS.astype(np.uint16) * 16, "RGB", stored=12),
        dicom(convert_color_space(COLOURS, "RGB", "YBR_FULL"), "YBR_FULL"),
        dicom(COLOURS, "YBR_FULL", uid.JPEGBaseline8Bit, frame=jpeg),
        dicom(np.array([[0, 1], [2, 3]], np.uint8), "PALETTE COLOR", **descriptors, **entries),
    ):
        assert describe(file) == (2, 2, True)
        assert abs(seen(file) - COLOURS).max() <= 3


def test_preamble_may_be_absent_or_a_tiff_header():
    file = dicom(ROW, syntax=uid.ImplicitVRLittleEndian, PatientID="p7", **WINDOW)
    item(**{element.keyword: element.value for element in dcmread(io.BytesIO(file))}).save_as(
        bare := io.BytesIO(), implicit_vr=True
    )
    for each in (file[132:], bare.getvalue(), b"II*\0" + file[4:]):
        assert greys(each) == WINDOWED
        assert patient(each) == "p7"


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (dicom(np.stack([ROW] * 3)), "a DICOM file of 3 frames; save each frame"),
        (
            dicom(ROW, syntax=uid.JPEGLosslessSV1, frame=b"xx"),
            "DICOM file stored as JPEG Lossless.*install python-gdcm",
        ),
        (dicom(ROW, syntax=uid.MPEG4HP41, frame=b"xx"), "DICOM file stored as MPEG-4.*save it uncompressed"),
        (dicom(ROW, syntax=uid.JPEGExtended12Bit, frame=b"xx"), "DICOM file, or a kind of JPEG Ext.*uncompressed"),
        (dicom(ROW, Rows=None), "a DICOM file with no image"),
        (dicom(ROW)[:-4], "damaged DICOM file"),
        (dicom(ROW, Rows=20_000, Columns=20_000), "limit of 300 megapixels"),
    ],
    ids=range(7),
)
def test_file_that_cannot_be_read_gives_its_reason(file, reason):
    with pytest.raises(UnreadableImage, match=reason):
        normalise(file, 8, 8)


def test_damage_anywhere_is_read_or_refused():
    file, refused = dicom(ROW, PatientID="p7", **WINDOW), 0
    for place in range(128, len(file)):
        for damaged in (file[:place], file[:place] + b"\xff" + file[place + 1 :]):
            patient(damaged)
            try:
                normalise(damaged, 8, 8)
            except UnreadableImage:
                refused += 1
    assert refused > len(file) - 128


def test_patient_is_the_whole_id_from_the_start_of_a_file_and_never_the_name():
    noise = np.random.default_rng(0).integers(0, 4096, (512, 512), np.uint16)
    for syntax in uid.UncompressedTransferSyntaxes:
        assert patient(dicom(noise, syntax=syntax, PatientID=" 0071", PatientName="Doe")[: 1 << 16]) == "0071"
    assert patient(dicom(ROW, SpecificCharacterSet="ISO_IR 192", PatientID="患者1")) == "患者1"
    file = dicom(ROW, PatientID="patient-12")
    assert {patient(file[:end]) for end in range(len(file))} == {None, "patient-12"}
    others = (dicom(ROW, PatientID="  ", PatientName="Doe"), dicom(ROW, PatientName="Doe"), encoded(ROW, "PNG"))
    assert set(map(patient, others)) == {None}


def test_without_pydicom_the_reason_says_what_to_install(tmp_path, no_pydicom):
    for number in range(6):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        (folder / f"{number}.dcm").write_bytes(file := dicom(ROW + number, PatientID="p7"))
    no_pydicom()
    assert patient(file) is None
    assert normalise(encoded(ROW, "PNG"), 8, 8)
    with pytest.raises(InputError, match=r"a DICOM file, which needs pydicom; run `pip install pydicom`.*\]\)\.$"):
        audited(tmp_path)


@pytest.mark.parametrize(
    ("file", "name"), [(dicom(ROW, **WINDOW), "dicom"), (b"P2 6 1 8 0 2 4 6 8 8", "ppm")], ids=[0, 1]
)
def test_file_is_shown_in_review_and_kept_by_the_server(tmp_path, file, name):
    picture, _ = picture_of(file, 200, 16)
    assert greys(picture) == WINDOWED
    Kept(tmp_path, 10**6).add(file)
    assert [path.suffix for path in tmp_path.iterdir()] == [f".{name}"]
