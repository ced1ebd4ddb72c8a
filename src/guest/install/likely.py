"""Which package is likely to have a module that is missing."""

from __future__ import annotations

# Those that are imported by another name than they are installed by.
PYTHON_PACKAGES = dict(
    pair.split("=")
    for pair in """
    Bio=biopython Crypto=pycryptodome Cryptodome=pycryptodomex IPython=ipython MySQLdb=mysqlclient
    OpenGL=PyOpenGL OpenSSL=pyOpenSSL PIL=Pillow Xlib=python-xlib allauth=django-allauth attr=attrs
    barcode=python-barcode bidi=python-bidi bs4=beautifulsoup4 cairo=pycairo camelot=camelot-py
    community=python-louvain cv2=opencv-python-headless dateutil=python-dateutil
    decouple=python-decouple discord=discord.py dns=dnspython docx=python-docx dotenv=python-dotenv
    faiss=faiss-cpu ffmpeg=ffmpeg-python fitz=PyMuPDF fpdf=fpdf2 frontmatter=python-frontmatter
    gi=PyGObject git=GitPython github=PyGithub gitlab=python-gitlab google.protobuf=protobuf
    google.oauth2=google-auth googleapiclient=google-api-python-client grpc=grpcio jose=python-jose
    jwt=PyJWT kafka=kafka-python ldap=python-ldap magic=python-magic markdown_it=markdown-it-py
    mpl_toolkits=matplotlib multipart=python-multipart mysql=mysql-connector-python nacl=PyNaCl
    newspaper=newspaper4k odf=odfpy osgeo=GDAL paho=paho-mqtt pdfminer=pdfminer.six
    pkg_resources=setuptools pptx=python-pptx psycopg2=psycopg2-binary pylab=matplotlib
    pywt=PyWavelets readability=readability-lxml ruamel=ruamel.yaml serial=pyserial
    skimage=scikit-image sklearn=scikit-learn slugify=python-slugify
    snowflake=snowflake-connector-python socketio=python-socketio socks=PySocks
    speech_recognition=SpeechRecognition tabula=tabula-py telegram=python-telegram-bot
    umap=umap-learn usb=pyusb websocket=websocket-client whisper=openai-whisper whois=python-whois
    yaml=PyYAML zmq=pyzmq
    aifc=standard-aifc audioop=audioop-lts cgi=legacy-cgi distutils=setuptools
    imghdr=standard-imghdr sndhdr=standard-sndhdr telnetlib=standard-telnetlib
    """.split()
)
# Several packages share each of these, so the next part of the name tells which one is meant.
PYTHON_NAMESPACES = {"google", "google.cloud", "azure", "azure.ai", "azure.mgmt", "azure.storage"}
NOT_FOR_LINUX = set(
    """AppKit Cocoa Foundation Quartz comtypes msvcrt pythoncom pywintypes win32api win32com
    win32con win32gui winreg winsound""".split()
)


def python_module(dotted: str) -> str:
    """As much of an imported name as one package provides."""
    module, *rest = dotted.split(".")
    while module in PYTHON_NAMESPACES and rest and rest[0] != "*":
        module += f".{rest.pop(0)}"
    return module


def python_advice(module: str) -> str:
    if module in NOT_FOR_LINUX:
        return "it does not exist for Linux"
    package = PYTHON_PACKAGES.get(module, module.replace(".", "-").replace("_", "-"))
    return f"its package is probably {package}, which you can add to packages.pip"


def node_advice(package: str) -> str:
    return f"you can add {package} to packages.npm"
