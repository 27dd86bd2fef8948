"""The interactive API reference. Its URLs are relative, so that it works under a proxy's path prefix."""

from fastapi import APIRouter
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse

router = APIRouter(include_in_schema=False)

STATIC_PATH = "docs/static"


@router.get("/docs")
async def get_docs_page() -> HTMLResponse:
    return get_swagger_ui_html(
        title="Watchword API",
        openapi_url="openapi.json",
        swagger_js_url=f"{STATIC_PATH}/swagger-ui-bundle.js",
        swagger_css_url=f"{STATIC_PATH}/swagger-ui.css",
        swagger_favicon_url=f"{STATIC_PATH}/favicon.png",
        swagger_ui_parameters={"validatorUrl": None},
    )
