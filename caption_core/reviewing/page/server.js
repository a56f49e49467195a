// The only requests that the page makes.

const token = new URLSearchParams(location.search).get("token");
const place = { era: "", since: 0 };
let table = "";
let lastRequest = Promise.resolve();

const address = (path, query) => `${path}?${new URLSearchParams({ ...query, ...(token && { token }) })}`;
// With the era, a browser never takes an earlier review's photo of the same name from its cache.
const photoAddress = (photo, small = false) => address("photo", { file: photo.file, small, era: place.era });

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
    response = await fetch(address(path, { ...place, id: sessionStorage.review }), { ...(body && post), signal: AbortSignal.timeout(30_000) });
    news = await response.json();
  } catch {
    throw new Error("The review has stopped answering. Run its command again, and this page carries on.");
  }
  if (!response.ok) throw new Error(news.error.message);
  if (news.id !== sessionStorage.review) {
    sessionStorage.clear();
    sessionStorage.review = news.id;
    edits.clear();
    if (place.era) location.reload();
  }
  if (news.era !== place.era) photos.clear();
  for (const photo of news.photos) photos.set(photo.file, photo);
  Object.assign(place, { era: news.era, since: news.since });
  table = news.table;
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
