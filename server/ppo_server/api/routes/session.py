"""Signing a browser in, and the read-only link."""

from fastapi import APIRouter, Request

from ppo_server.schemas.session import ReadOnlyLink, Session, SignInCode

router = APIRouter(prefix="/api", tags=["access"])


@router.post("/session")
async def create_session(request: Request) -> Session:
    """Exchanges the request's token or one-time code for the key that the page stores."""
    return Session(key=request.app.state.credentials.session_key)


@router.post("/sign-in-codes")
async def create_sign_in_code(request: Request) -> SignInCode:
    """A code that signs one browser in, once, within five minutes: open `/#code=CODE`."""
    code = request.app.state.credentials.create_code()
    return SignInCode(code=code, root_path=request.scope["root_path"])


@router.get("/read-only-link")
async def get_read_only_link(request: Request) -> ReadOnlyLink:
    grant = request.app.state.credentials.read_only_grant
    return ReadOnlyLink(key=grant and grant.key)


@router.post("/read-only-link")
async def create_read_only_link(request: Request) -> ReadOnlyLink:
    """Creates the link that can watch runs and do nothing else, or returns the existing one."""
    request.app.state.credentials.create_read_only_grant()
    return await get_read_only_link(request)


@router.delete("/read-only-link", status_code=204)
async def revoke_read_only_link(request: Request) -> None:
    """Its key stops working, and its open websockets end."""
    request.app.state.credentials.revoke_read_only_grant()
