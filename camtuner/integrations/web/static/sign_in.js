// Handles the form that takes a pasted token or link, and the link that signs out.

import { $, TokenRejectedError, callApi, deleteStoredToken, hasStoredToken, setText, submitToken } from "./client.js";

const REJECTED_MESSAGE = "That is not this daemon's token. Copy all of the link, including the part after the #.";

// Behind Home Assistant's ingress no token is stored, and the login is Home Assistant's to end.
export function updateSignOutLink() {
  $("#sign-out").hidden = !hasStoredToken();
}

async function handleSignIn(event) {
  event.preventDefault();
  submitToken($("#token").value);
  $("#token").value = "";
  setText($("#sign-in-error"), "");
  await callApi("cameras").catch((error) => {
    setText($("#sign-in-error"), error instanceof TokenRejectedError ? REJECTED_MESSAGE : error.message);
  });
}

$("#sign-in").addEventListener("submit", handleSignIn);
// The link then loads the page again, which discards the displayed data.
$("#sign-out").addEventListener("click", deleteStoredToken);
