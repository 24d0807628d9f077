/** Ballast as a client of one OpenID provider. Each method throws `ProviderDown`, or else what openid-client does. */
import { decodeProtectedHeader } from 'jose';
import * as openid from 'openid-client';
import type { OidcConfig } from '../../config/model.ts';
import type { Telemetry } from '../../telemetry/meters.ts';
import { type Claims, claimAt } from '../identity/claims.ts';
import { RemoteKeys, sharedSecret } from '../identity/keys.ts';
import { Provider, ProviderDown } from '../identity/provider.ts';
import type { Needs } from './session.ts';

/** How long the outcome of a discovery says whether the provider is up. */
const FRESH_MS = 1000;
const KEYS_MAX_AGE_MS = 300_000;
const CLOCK_TOLERANCE_S = 30;
const NO_VERDICT = /"error"\s*:\s*"(temporarily_unavailable|server_error)"/;

export type Tokens = openid.TokenEndpointResponse & openid.TokenEndpointResponseHelpers;

/** A sign-in that has begun. */
export interface Attempt {
  state: string;
  nonce: string;
  verifier: string;
  /** Of the route that began it. Another route of the same client may be the one that completes it. */
  maxAge?: number;
}

export class Client {
  readonly provider: Provider;
  private known: openid.Configuration | null = null;
  private discovery: Promise<openid.Configuration> | null = null;
  private discoveredAt = Number.NEGATIVE_INFINITY;
  private keys: { remote: RemoteKeys; since: number } | null = null;

  constructor(
    private readonly config: OidcConfig,
    telemetry: Telemetry | null,
  ) {
    this.provider = new Provider(config.issuer, config, telemetry);
  }

  /** Fetches the provider's description, unless that was done or tried within `maxAge`. */
  discover(maxAge = FRESH_MS): Promise<openid.Configuration> {
    if (this.discovery !== null && performance.now() - this.discoveredAt < maxAge) return this.discovery;
    const url = `${withoutSlash(this.config.issuer)}/.well-known/openid-configuration`;
    this.discoveredAt = Number.POSITIVE_INFINITY;
    this.discovery = this.provider
      .document(url, 'OpenID configuration', (json) => this.configure(json))
      .finally(() => {
        this.discoveredAt = performance.now();
      });
    // Some callers only want the provider watched.
    this.discovery.catch(() => {});
    return this.discovery;
  }

  /** Asks the provider first, so that no browser is sent to one that is down. */
  async signInUrl(redirect_uri: string, { state, nonce, verifier }: Attempt, needs: Needs): Promise<string> {
    const known = await this.discover();
    const scopes = this.config.scopes ?? usualScopes(known.serverMetadata(), needs);
    const scope = [...new Set(['openid', ...scopes])].join(' ');
    const pkce = { code_challenge: await openid.calculatePKCECodeChallenge(verifier), code_challenge_method: 'S256' };
    return openid.buildAuthorizationUrl(known, {
      ...this.config.parameters,
      redirect_uri,
      scope,
      state,
      nonce,
      ...pkce,
    }).href;
  }

  redeem(callback: URL, { state, nonce, verifier, maxAge }: Attempt): Promise<Tokens> {
    // A user can take `max_age` out of the URL, so the ID token must show that it was heeded.
    const checks = { expectedState: state, expectedNonce: nonce, pkceCodeVerifier: verifier, maxAge };
    return this.use((known) => openid.authorizationCodeGrant(known, callback, checks));
  }

  refresh(token: string): Promise<Tokens> {
    return this.use((known) => openid.refreshTokenGrant(known, token));
  }

  /** From the ID token, and what that lacks from the UserInfo endpoint. Null if neither says anything. */
  async claimsOf(tokens: Tokens, needs: Needs, subject?: string): Promise<Claims | null> {
    const stated = tokens.claims();
    // Entra ID has a claim of its own for this.
    const own: Claims | null = stated ? { email_verified: stated.xms_edov, ...stated } : null;
    const sub = subject ?? stated?.sub;
    if (tokens.id_token !== undefined) await this.verify(tokens.id_token);
    if (sub === undefined || (own !== null && own.sub !== sub)) throw new Error('the ID token is of another user');
    const isWhole = own !== null && [...needs.keys(), 'email_verified'].every((it) => claimAt(own, it) !== undefined);
    if (isWhole || this.known?.serverMetadata().userinfo_endpoint === undefined) return own;
    const info = await this.use((known) => openid.fetchUserInfo(known, tokens.access_token, sub)).catch((error) =>
      error instanceof ProviderDown ? Promise.reject(error) : null,
    );
    if (info === null) return own;
    // An address and the word that it is verified must come from one place.
    const sources = [own ?? {}, info].filter(({ email }) => email !== undefined);
    const { email, email_verified } = sources.find((it) => it.email_verified !== undefined) ?? {};
    return { ...info, ...own, email, email_verified };
  }

  /** Revokes the refresh token, and gives the provider's own page for signing out. Null where it has none. */
  signOut(refreshToken?: string, idToken?: string, returnTo?: string): Promise<string | null> {
    return this.use(async (known) => {
      const { revocation_endpoint, end_session_endpoint } = known.serverMetadata();
      if (refreshToken && revocation_endpoint) await openid.tokenRevocation(known, refreshToken).catch(() => {});
      if (end_session_endpoint === undefined) return null;
      await this.discover();
      const parameters = {
        ...(idToken && { id_token_hint: idToken }),
        ...(returnTo && { post_logout_redirect_uri: returnTo }),
      };
      return openid.buildEndSessionUrl(known, parameters).href;
    });
  }

  /** openid-client has checked its claims and its algorithm, but takes the signature on trust. */
  private async verify(idToken: string): Promise<void> {
    const { client_secret, issuer } = this.config;
    const options = { clockTolerance: CLOCK_TOLERANCE_S };
    if (client_secret !== null && decodeProtectedHeader(idToken).alg?.startsWith('HS')) {
      await sharedSecret(client_secret).verify(idToken, options);
      return;
    }
    const url = this.known?.serverMetadata().jwks_uri ?? '';
    if (!URL.canParse(url) || (isHttps(issuer) && !isHttps(url))) throw new Error('its jwks_uri is no https URL');
    if (this.keys?.remote.url !== url || performance.now() - this.keys.since > KEYS_MAX_AGE_MS)
      this.keys = { remote: new RemoteKeys(url, this.provider, FRESH_MS), since: performance.now() };
    await this.keys.remote.verify(idToken, options);
  }

  private async use<T>(work: (known: openid.Configuration) => Promise<T>): Promise<T> {
    try {
      return await work(this.known ?? (await this.discover()));
    } catch (error) {
      throw error instanceof Error && error.cause instanceof ProviderDown ? error.cause : error;
    }
  }

  private configure(json: Record<string, unknown>): openid.Configuration | null {
    const { issuer, client_id, client_secret, client_auth } = this.config;
    if (typeof json.issuer !== 'string' || !json.authorization_endpoint || !json.token_endpoint) return null;
    if (withoutSlash(json.issuer) !== withoutSlash(issuer))
      throw new ProviderDown(`calls itself ${json.issuer.slice(0, 200)}`);
    const metadata = json as openid.ServerMetadata;
    const takesBasic = metadata.token_endpoint_auth_methods_supported?.includes('client_secret_basic') ?? true;
    const inField = client_auth === 'auto' ? takesBasic : client_auth === 'basic';
    const auth =
      client_secret === null ? openid.None() : (inField ? secretInField : openid.ClientSecretPost)(client_secret);
    const known = new openid.Configuration(metadata, client_id, {}, auth);
    if (!isHttps(issuer)) openid.allowInsecureRequests(known);
    // The provider's own deadline holds, which no stall of this thread uses up.
    known.timeout = 0;
    known[openid.customFetch] = (url, options) => this.fetch(url, options);
    this.known = known;
    return known;
  }

  private fetch(url: string, { method, headers, body }: openid.CustomFetchOptions): Promise<Response> {
    return this.provider.ask(url, { method, headers, body: body?.toString() }, (answer) => {
      const { status, text } = answer;
      // Such as a page about maintenance.
      if (status === 200 && /^\s*</.test(text)) throw new ProviderDown('answered with a page');
      if (status !== 200 && NO_VERDICT.test(text)) throw new ProviderDown('said that it is unavailable');
      const fields = Object.entries(answer.headers).map(([name, value]): [string, string] => [name, String(value)]);
      return new Response(text || null, { status, headers: fields });
    });
  }
}

function usualScopes({ scopes_supported = [], token_endpoint = '' }: openid.ServerMetadata, needs: Needs): string[] {
  // Keycloak gives refresh tokens anyway. With `offline_access` it drops the user's single sign-on, and they outlive a sign-out there.
  const isKeycloak = token_endpoint.endsWith('/protocol/openid-connect/token');
  const extras = [...(isKeycloak ? [] : ['offline_access']), ...(needs.has('groups') ? ['groups'] : [])];
  return ['email', 'profile', ...extras.filter((scope) => scopes_supported.includes(scope))];
}

/** openid-client also escapes `-`, `_`, `.` and `~`. Nobody needs that, and providers that decode nothing refuse it. */
function secretInField(secret: string): openid.ClientAuth {
  return (_server, { client_id }, _body, headers) => {
    headers.set('authorization', `Basic ${btoa([client_id, secret].map(encodeURIComponent).join(':'))}`);
  };
}

function withoutSlash(url: string): string {
  return url.replace(/\/$/, '');
}

function isHttps(url: string): boolean {
  return new URL(url).protocol === 'https:';
}
