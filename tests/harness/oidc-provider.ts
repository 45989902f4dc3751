// A real OpenID Connect provider on loopback, for the system tests and the browser tests.
//
// A test changes it by sending a part of its `Settings` to `PUT /control`. Its login page asks only
// for a subject. The package's own pages are not used, since they load fonts from the web.

import { generateKeyPairSync, type KeyObject, sign } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

type Claims = Record<string, unknown>;

interface Settings {
  callback: string;
  clientSecret: string;
  /** The claims of each subject. They are given in the userinfo, and not in the ID token. */
  people: Record<string, Claims>;
  /** The name of the key that signs. A new name rotates the key. */
  keyId: string;
  /** These claims replace those of each ID token, which is then signed again. */
  changedClaims: Claims | null;
  /** ID tokens are signed with a key that is not published, or are not signed at all. */
  forgery: "foreign key" | "no signature" | null;
  /** Connections are cut if their path begins with this. */
  downAt: string | null;
}

/** For a browser, this is another site than the portal's 127.0.0.1. */
const HOST = "127.0.0.2";
const LIFE_S = 600;
const LOGIN_PAGE = `<!doctype html><title>Campus</title>
  <form><label>Campus id <input name="subject"></label><button>Sign in</button></form>`;

function encode(part: Claims): string {
  return Buffer.from(JSON.stringify(part)).toString("base64url");
}

export class TestProvider {
  issuer = "";
  private readonly server = createServer((request, response) => this.answer(request, response));
  private readonly keys = new Map<string, KeyObject>();
  private provider?: Provider;
  private settings: Settings = {
    callback: "",
    clientSecret: "",
    people: {},
    keyId: "first",
    changedClaims: null,
    forgery: null,
    downAt: null,
  };

  async start(): Promise<string> {
    await once(this.server.listen(0, HOST), "listening");
    this.issuer = `http://${HOST}:${(this.server.address() as AddressInfo).port}`;
    return this.issuer;
  }

  stop(): void {
    this.server.close().closeAllConnections();
  }

  change(part: Partial<Settings>): void {
    Object.assign(this.settings, part);
    if (part.callback || part.keyId) this.provider = this.makeProvider();
  }

  private key(id: string): KeyObject {
    const key = this.keys.get(id) ?? generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
    this.keys.set(id, key);
    return key;
  }

  private makeProvider(): Provider {
    const { callback, clientSecret, keyId } = this.settings;
    const provider = new Provider(this.issuer, {
      clients: [{ client_id: "skep", client_secret: clientSecret, redirect_uris: [callback] }],
      jwks: { keys: [{ ...this.key(keyId).export({ format: "jwk" }), kid: keyId }] },
      claims: { profile: ["preferred_username"], email: ["email", "email_verified"], groups: ["groups"] },
      findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub, ...this.settings.people[sub] }) }),
      pkce: { required: () => true },
      features: { devInteractions: { enabled: false } },
      ttl: { AccessToken: LIFE_S, Grant: LIFE_S, IdToken: LIFE_S, Interaction: LIFE_S, Session: LIFE_S },
      renderError: (context, error) => {
        context.body = error;
      },
    });
    provider.use(async (context, next) => {
      await next();
      if (context.body?.id_token) context.body.id_token = this.tamperedWith(context.body.id_token);
    });
    return provider;
  }

  private tamperedWith(token: string): string {
    const { changedClaims, forgery, keyId } = this.settings;
    if (!changedClaims && !forgery) return token;

    const claims = JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString());
    const payload = encode({ ...claims, ...changedClaims });
    if (forgery === "no signature") return `${encode({ alg: "none" })}.${payload}.`;

    const signed = `${encode({ alg: "RS256", kid: keyId })}.${payload}`;
    return `${signed}.${sign("sha256", Buffer.from(signed), this.key(forgery ?? keyId)).toString("base64url")}`;
  }

  private async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const url = new URL(request.url ?? "/", this.issuer);
    const { downAt } = this.settings;
    if (url.pathname === "/control") {
      this.change((await json(request)) as Partial<Settings>);
      response.end();
    } else if (!this.provider || (downAt && url.pathname.startsWith(downAt))) {
      request.socket.destroy();
    } else if (url.pathname.startsWith("/interaction/")) {
      await logIn(this.provider, url.searchParams.get("subject"), request, response);
    } else {
      await this.provider.callback()(request, response);
    }
  }
}

async function logIn(provider: Provider, subject: string | null, request: IncomingMessage, response: ServerResponse) {
  if (!subject) {
    response.setHeader("content-type", "text/html").end(LOGIN_PAGE);
    return;
  }
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: subject, clientId: "skep" });
  grant.addOIDCScope(String(params.scope));
  const consent = { grantId: await grant.save() };
  await provider.interactionFinished(request, response, { login: { accountId: subject }, consent });
}
