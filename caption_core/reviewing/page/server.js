// The only requests that the page makes.

const token = new URLSearchParams(location.search).get("token");
const place = { era: "", since: 0 };
let table = "";
let modelTrouble = "";
let lastRequest = Promise.resolve();

const address = (path, query) => `${path}?${new URLSearchParams({ ...query, ...(token && { token }) })}`;
const photoAddress = (photo, small = false) => address("photo", { file: photo.file, small });

// One at a time, so that an old answer never follows a newer one.
function ask(path, body) {
  const answer = lastRequest.then(() => request(path, body));
  lastRequest = answer.catch(() => {});
  return answer;
}

async function request(path, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  let response, news;
  try {
    response = await fetch(address(path, place), { ...(body && post), signal: AbortSignal.timeout(30_000) });
    news = await response.json();
  } catch {
    throw new Error("The review has stopped answering. Run its command again, and this page carries on.");
  }
  if (!response.ok) throw new Error(news.error.message);
  if (news.era !== place.era) photos.clear();
  for (const photo of news.photos) photos.set(photo.file, photo);
  Object.assign(place, { era: news.era, since: news.since });
  [table, modelTrouble] = [news.table, news.trouble];
  return news;
}

// `seen` is the photo as this tab showed it, which another tab may have decided since.
const verdict = (seen, action, caption) => ({
  file: seen.file,
  action,
  caption,
  draft: seen.draft ?? "",
  was: [seen.status, seen.saved],
});
